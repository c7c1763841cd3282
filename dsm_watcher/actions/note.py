"""Carries a plan's notes into Watcher's API."""

import json
from collections.abc import Sequence
from typing import Any

from dsm.core.model import plan
from dsm.core.model.snapshot import Snapshot
from dsm_watcher.actions.base import Action, Input

MAX_BYTES = 60_000  # MySQL keeps 65,535 bytes of an action's input.


class NoteInput(Input, kw_only=True, frozen=True):
    notes: list[dict[str, Any]]


class Note(Action):
    """Changes nothing: lists what DSM left alone, and why."""

    INPUT = NoteInput

    def run(self) -> None:
        pass

    def pre_condition(self) -> None:
        """It is no step, so nothing holds it back and it is not logged."""

    def execute(self) -> bool:
        return True


def as_input(notes: Sequence[plan.Note], snapshot: Snapshot) -> dict[str, Any]:
    """All notes share one action, since Watcher's applier slows down with each that it holds."""
    kept: list[dict[str, Any]] = []
    size = 0
    for note in sorted(notes, key=lambda note: note.subject in snapshot.server_index):
        words = {"subject": snapshot.name_of(note.subject), "text": snapshot.word(note.reason)}
        entry = note.to_dict() | words
        if note.subject in snapshot.server_index:  # They are many, so they are last and brief.
            entry.pop("details", None)
        size += len(json.dumps(entry)) + len(", ")
        if size > MAX_BYTES:
            rest = f"{len(notes) - len(kept):,} more do not fit. `dsm plan` shows them all."
            return {"notes": [*kept, {"subject": "notes", "text": rest}]}
        kept.append(entry)
    return {"notes": kept}

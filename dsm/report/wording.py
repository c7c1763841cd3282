"""Results in words and rows, for the terminal and the report alike."""

import collections
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dsm.core import ordering
from dsm.core.figures import BeforeAndAfter, Figures
from dsm.core.model import plan as steps
from dsm.core.model.plan import Migrate, Plan, Step
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.strategies.rightsize import advice


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    title: str = ""

    def transposed(self) -> "Table":
        headers, *rows = map(list, zip(self.headers, *self.rows, strict=True))
        return Table(headers, rows, self.title)


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def size_of(cloud: Snapshot) -> str:
    return f"{count(len(cloud.hosts), 'host')}, {count(len(cloud.servers), 'server')}"


def size_and_time(cloud: Snapshot) -> str:
    return f"{size_of(cloud)}, at {cloud.time:%Y-%m-%d %H:%M %Z}"


def plan_summary(snapshot: Snapshot, plan: Plan) -> str:
    if not plan.steps:
        return "Nothing to do."
    actions = collections.Counter(step.action for step in plan.steps)
    kinds = ", ".join(f"{number:,} {action}" for action, number in actions.items())
    expected = expected_cost(snapshot, plan)
    return f"{count(len(plan.steps), 'step')}: {kinds}{expected and f', copying {expected}'}."


def expected_cost(snapshot: Snapshot, plan: Plan) -> str:
    """What the plan's moves copy, and how long all of it takes. Empty if they copy nothing."""
    copied_mb = sum(move.copied_mb for move in plan.of(Migrate))
    return _cost(copied_mb, ordering.duration_s(snapshot, plan), "in about")


def before_and_after(effect: BeforeAndAfter) -> Table:
    rows = [
        [
            when,
            f"{one.hot_hosts:,}",
            f"{one.hosts_in_use:,}",
            f"{one.watts / 1000:,.2f}",
            f"{one.balance_degree:.3f}",
        ]
        for when, one in zip(("Before", "After"), effect, strict=True)
    ]
    return Table(["", "Hot hosts", "Hosts awake", "kW", "Balance degree"], rows)


def plan_tables(snapshot: Snapshot, plan: Plan, effect: BeforeAndAfter) -> list[Table]:
    """The steps, the hosts whose load they change and the notes, as far as there are any."""
    step_rows = [
        [str(step.id), describe(snapshot, step), _ranges(step.after), snapshot.word(step.reason)]
        for step in plan.steps
    ]
    for row, (previous, step) in zip(step_rows[1:], itertools.pairwise(plan.steps), strict=True):
        if step.reason == previous.reason:
            row[-1] = "The same."
    step_headers = ["#", "Step", "After", "Reason"]
    if expected_cost(snapshot, plan):
        step_headers.insert(2, "Copies")
        for row, step in zip(step_rows, plan.steps, strict=True):
            row.insert(2, _cost(step.copied_mb, step.seconds) if isinstance(step, Migrate) else "")
    touched = {step.host for step in plan.steps if isinstance(step, steps.Park | steps.Wake)}
    touched.update(*((move.source, move.destination) for move in plan.of(Migrate)))
    host_rows = [
        [
            snapshot.hosts[host].name,
            *(_share(one.cpu_share, one, host) for one in effect),
            *(_share(one.memory_share, one, host) for one in effect),
        ]
        for host in np.argsort(-effect.before.cpu_share, kind="stable")
        if snapshot.hosts[host].name in touched
    ]
    note_rows = grouped(
        (snapshot.name_of(note.subject), snapshot.word(note.reason)) for note in plan.notes
    )
    tables = [
        Table(step_headers, step_rows, "Steps"),
        Table(["Host", "CPU before", "after", "Memory before", "after"], host_rows, "Load"),
        Table(["Subject", "Note"], note_rows, "Left alone"),
    ]
    return [table for table in tables if table.rows]


def grouped(remarks: Iterable[tuple[str, str]]) -> list[list[str]]:
    """One row for all the subjects of which the same is said."""
    subjects = collections.defaultdict(list)
    for subject, text in remarks:
        subjects[text].append(subject)
    return [[", ".join(names), text] for text, names in subjects.items()]


def describe(snapshot: Snapshot, step: Step) -> str:
    match step:
        case Migrate():
            what = f"{snapshot.name_of(step.server)} from {step.source} to {step.destination}"
        case steps.Resize():
            size = advice.describe(step.vcpus, step.memory_mb)
            what = f"{snapshot.name_of(step.server)} to {size}"
        case steps.SetRatio():
            return f"set the {step.resource} ratio of {step.host} to {step.ratio:g}"
        case steps.Start():
            what = f"a member of {step.service} on {step.host}"
        case steps.Stop():
            what = f"{snapshot.name_of(step.server)} of {step.service}"
        case _:
            what = getattr(step, "host", "")
    return f"{step.action} {what}"


def _ranges(ids: list[int]) -> str:
    """As in `0-12, 15`."""
    runs = itertools.groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _cost(copied_mb: float, seconds: float, joint: str = "in") -> str:
    if not copied_mb:
        return ""
    gb = round(copied_mb / 1024, 1 if copied_mb < 10 * 1024 else None)
    size = f"{gb:,} GB" if copied_mb >= 1024 else f"{copied_mb:,.0f} MB"
    return f"{size} {joint} " + (
        f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    )


def _share(shares: Floats, figures: Figures, host: int) -> str:
    if not figures.awake[host]:
        return "parked" if figures.powered[host] else "off"
    return "unknown" if np.isnan(shares[host]) else f"{shares[host]:.0%}"

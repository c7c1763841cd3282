"""How far a rolling patch has got with each host, as a trait of its provider.

A trait outlasts the host's return to service, which a disabled reason would not.
"""

import enum
import hashlib
import re
import shlex
import time
from collections.abc import Collection, Sequence
from datetime import datetime, timezone
from typing import NamedTuple

from dsm.core.model.records import PATCH_TRAITS
from dsm.openstack.nodes import Node
from dsm.openstack.placement import Placement


class Stage(enum.Enum):
    DRAINING = enum.auto()
    RUNNING = enum.auto()  # The command has begun.
    FAILED = enum.auto()
    PATCHED = enum.auto()  # The command has succeeded.
    DONE = enum.auto()  # Back in service.
    FINISHED = enum.auto()  # So are all the others, whose marks are being removed.


class Mark(NamedTuple):
    stage: Stage
    since: datetime


class PatchMarks:
    """Those of one command, so that another command starts afresh."""

    def __init__(self, placement: Placement, command: Sequence[str]) -> None:
        self._placement = placement
        text = shlex.join(command).encode(errors="surrogateescape")
        self.key = hashlib.sha256(text).hexdigest()[:8].upper()
        self._prefix = f"{PATCH_TRAITS}{self.key}_"
        self._form = re.compile(rf"{self._prefix}({'|'.join(Stage.__members__)})_AT_(\d{{1,10}})")

    def of(self, node: Node) -> Mark | None:
        for found in filter(None, map(self._form.fullmatch, node.provider.traits)):
            return Mark(Stage[found[1]], datetime.fromtimestamp(int(found[2]), timezone.utc))
        return None

    def set(self, node: Node, stage: Stage | None) -> None:
        new = {f"{self._prefix}{stage.name}_AT_{int(time.time())}"} if stage else set()
        old = set(filter(self._form.fullmatch, self._placement.traits(node.uuid)))
        self._placement.change_traits(node.uuid, new, old - new)

    def finish(self, nodes: Collection[Node]) -> None:
        """Remove the marks so that, after a kill, no host seems yet to be patched."""
        for last in list(nodes)[-1:]:
            self.set(last, Stage.FINISHED)
        for node in nodes:
            self.set(node, None)


def keys_of_marks(node: Node) -> dict[str, str]:
    """By trait, the key of whichever command left it."""
    marks = (trait for trait in node.provider.traits if trait.startswith(PATCH_TRAITS))
    return {trait: trait.removeprefix(PATCH_TRAITS).partition("_")[0] for trait in marks}

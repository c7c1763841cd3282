"""What a strategy decided: steps that are legal in any order that `after` allows, and notes."""

from typing import Any, TypeVar

import msgspec

from dsm.core.reasons import Reason


class Step(msgspec.Struct, kw_only=True, gc=False, tag_field="action"):
    id: int = -1  # Given by the plan.
    after: list[int] = []  # Steps that must have succeeded.
    behind: list[int] = []  # Steps that it only takes turns with: they must have ended.
    reason: Reason

    @property
    def action(self) -> str:
        return str(self.__struct_config__.tag)

    def to_dict(self) -> dict[str, Any]:
        fields = msgspec.to_builtins(self)
        fields.update(fields["reason"], reason=str(self.reason))
        return fields


class Migrate(Step, kw_only=True, tag="migrate"):
    server: str
    source: str
    destination: str
    cold: bool = False  # The server is stopped, and stays so.
    alternatives: list[str] = []  # To try in turn, if Nova's scheduler refuses the destination.
    # What the move is expected to copy and take, and the destination's shares once it is done.
    copied_mb: float = 0
    seconds: float = 0
    expected_cpu: float | None = None
    expected_memory: float | None = None
    # The shares of the destination past which the move has become harmful. None: any will do.
    upper_threshold: float | None = None
    memory_threshold: float | None = None


class Park(Step, kw_only=True, tag="park"):
    host: str
    spare_hosts: int = 0  # How many hosts the rest must still be able to lose.


class Wake(Step, kw_only=True, tag="wake"):
    host: str


class Disable(Step, kw_only=True, tag="disable"):
    """Mark a host that is in service, or parked, as drained."""

    host: str


class Resize(Step, kw_only=True, tag="resize"):
    server: str
    vcpus: float
    memory_mb: float
    flavor: str | msgspec.UnsetType = msgspec.UNSET  # Its id, if the snapshot lists flavors.


class SetRatio(Step, kw_only=True, tag="set_ratio"):
    host: str
    resource: str  # "cpu" or "memory".
    previous: float
    ratio: float


class Start(Step, kw_only=True, tag="start"):
    service: str
    host: str
    server: str | msgspec.UnsetType = msgspec.UNSET  # If it comes from a pool.


class Stop(Step, kw_only=True, tag="stop"):
    service: str
    server: str


class Note(msgspec.Struct, frozen=True):
    """What was left alone, and why."""

    subject: str  # A host's name, a server's id or a service's name.
    reason: Reason

    @property
    def text(self) -> str:
        return str(self.reason)

    def to_dict(self) -> dict[str, Any]:
        return {"subject": self.subject, "text": self.text, **msgspec.to_builtins(self.reason)}


StepType = TypeVar("StepType", bound=Step)


class Plan(msgspec.Struct):
    steps: list[Step] = []
    notes: list[Note] = []

    def add(self, step: Step) -> int:
        """Append a step and return its id, for later steps to wait on."""
        step.id = len(self.steps)
        self.steps.append(step)
        return step.id

    def note(self, subject: str, reason: Reason) -> None:
        self.notes.append(Note(subject, reason))

    def of(self, kind: type[StepType]) -> list[StepType]:
        return [step for step in self.steps if isinstance(step, kind)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "steps": [step.to_dict() for step in self.steps],
            "notes": [note.to_dict() for note in self.notes],
        }

"""A server from a system package, run from a scratch folder."""

import abc
from typing import TypeVar

from dsm_sandbox.processes import Processes

DaemonType = TypeVar("DaemonType", bound="Daemon")


class Daemon(abc.ABC):
    """In a `with` block it runs until the block or the calling process ends."""

    processes: Processes

    @abc.abstractmethod
    def start(self) -> None:
        """Return once it serves. It may be running already."""

    @abc.abstractmethod
    def stop(self) -> None: ...

    def __enter__(self: DaemonType) -> DaemonType:
        self.processes.guard()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.processes.detach()

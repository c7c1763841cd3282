"""A server from a system package, run from a scratch folder."""

import abc
from pathlib import Path
from typing import TypeVar

from dsm_sandbox.processes import Processes

DaemonType = TypeVar("DaemonType", bound="Daemon")


class Daemon(abc.ABC):
    """It needs no sandbox. In a `with` block it runs until the block or the caller ends."""

    name: str

    def __init__(self, folder: Path) -> None:
        self.processes, self._home = Processes(folder), folder / self.name
        self.port = self.processes.port(self.name)

    def start(self) -> None:
        """Return once it serves. It may be running already."""
        if not self.processes.find(self.name):
            self._launch()

    def stop(self) -> None:
        self.processes.stop(self.name)

    @abc.abstractmethod
    def _launch(self) -> None: ...

    def __enter__(self: DaemonType) -> DaemonType:
        self.processes.guard()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.processes.detach()

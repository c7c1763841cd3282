"""What a node remembers about one container: its samples, and how far a move has come."""

import shutil
from pathlib import Path
from typing import TypeVar

import msgspec

from dsm.atomic import write_atomically

Content = TypeVar("Content")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.samples = path / "samples"
        self.last_move = path / "last-move.json"
        self.leaving = path / "leaving.json"
        self.arriving = path / "arriving.json"

    def moving(self) -> str | None:
        return next((mark.stem for mark in (self.leaving, self.arriving) if mark.exists()), None)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def save(path: Path, content: object) -> None:
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, msgspec.json.encode(content))


def load(path: Path, kind: type[Content]) -> Content | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None

"""What a node remembers about one container: its samples, and how far a move has come."""

import os
import shutil
from pathlib import Path
from typing import TypeVar

import msgspec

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
    """Whole or not at all, and on the disk before this returns."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode(content))
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def load(path: Path, kind: type[Content]) -> Content | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

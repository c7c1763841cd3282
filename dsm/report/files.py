"""Read and write what a user names on the command line, with errors that name the file."""

import re
from pathlib import Path

import msgspec

from dsm.core.errors import InvalidInput
from dsm.core.model.snapshot import Snapshot
from dsm.reading import blaming, check_size, read_text

MAX_SNAPSHOT_MIB = 2048


def read_snapshot(path: Path) -> Snapshot:
    with blaming(path):
        check_size(path.stat().st_size, MAX_SNAPSHOT_MIB)
        with path.open("rb") as stream:
            text = read_text(stream, MAX_SNAPSHOT_MIB)
        try:
            data = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(_with_line_number(str(error), text)) from None
        return Snapshot.from_dict(data)


def write(path: Path, text: str) -> None:
    with blaming(path):
        path.write_text(text, encoding="utf-8")


def _with_line_number(message: str, text: str) -> str:
    def line(found: re.Match[str]) -> str:
        data, at = text.encode(), int(found[1])
        number = data.count(b"\n", 0, at) + 1
        return f"on line {number}, at {data[at : at + 20].decode(errors='ignore')!r}"

    cause = re.sub(r"\(byte (\d+)\)", line, message.removeprefix("JSON is malformed: "))
    return f"This is not a snapshot's JSON: {cause}."

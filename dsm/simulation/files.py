"""Read and write what a user names on the command line, with errors that name the file."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dsm.core.errors import InvalidInput
from dsm.core.snapshot import Snapshot

MAX_SNAPSHOT_MIB = 2048


def read_snapshot(path: Path) -> Snapshot:
    with blaming(path):
        check_size(path.stat().st_size, MAX_SNAPSHOT_MIB)
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            raise InvalidInput("The file is empty.")
        try:
            data = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(_with_line_number(str(error), text)) from None
        return Snapshot.from_dict(data)


def write(path: Path, text: str) -> None:
    with blaming(path):
        path.write_text(text, encoding="utf-8")


def check_size(size: int, limit_mib: int) -> None:
    if size > limit_mib * 2**20:
        raise InvalidInput(f"It is {size / 2**20:,.0f} MiB, and the limit is {limit_mib:,}.")


@contextlib.contextmanager
def blaming(name: object) -> Iterator[None]:
    """Put a file's name in front of whatever goes wrong with it."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{name}: Line {line} is not UTF-8 text. Save it as UTF-8.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
    except OSError as error:
        raise InvalidInput(f"{name}: {error.strerror or error}.") from None


def _with_line_number(message: str, text: str) -> str:
    def line(found: re.Match[str]) -> str:
        data, at = text.encode(), int(found[1])
        number = data.count(b"\n", 0, at) + 1
        return f"on line {number}, at {data[at : at + 20].decode(errors='ignore')!r}"

    cause = re.sub(r"\(byte (\d+)\)", line, message.removeprefix("JSON is malformed: "))
    return f"This is not a snapshot's JSON: {cause}."

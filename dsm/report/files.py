"""Read and write what a user names on the command line, with errors that name the file."""

import dataclasses
import gc
import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dsm.atomic import write_atomically
from dsm.core.errors import InvalidInput
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage
from dsm.reading import blaming, check_size, read_text
from dsm.report.anonymize import anonymized

MAX_SNAPSHOT_MIB = 2048
DECIMALS = 4  # Finer than any meter, and a third of the file.


class _Item(dict[str, Any]):
    """A host, a server or any other item of one of a snapshot's lists."""


def read_snapshot(path: Path) -> Snapshot:
    with blaming(path):
        check_size(path.stat().st_size, MAX_SNAPSHOT_MIB)
        with path.open("rb") as stream:
            text = read_text(stream, MAX_SNAPSHOT_MIB)
        gc.disable()  # Looking for cycles among so many new objects would take half the time.
        try:
            return Snapshot.from_dict(_decode(text))
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(_with_line_number(str(error), text)) from None
        finally:
            gc.enable()


def write_snapshot(path: Path, snapshot: Snapshot, anonymize: bool = False) -> None:
    with blaming(path):
        write_atomically(path, encode_snapshot(snapshot, anonymize))


def encode_snapshot(snapshot: Snapshot, anonymize: bool = False, exact: bool = False) -> bytes:
    bare = dataclasses.replace(
        snapshot,
        host_use=Usage.unmeasured(len(snapshot.hosts)),
        server_use=Usage.unmeasured(len(snapshot.servers)),
        resident=None,
    ).to_dict()
    document = anonymized(bare) if anonymize else bare
    # A row at a time, since a week of a large cloud as Python's numbers would take gigabytes.
    meters = {"hosts": snapshot.host_use._asdict(), "servers": snapshot.server_use._asdict()}
    if snapshot.resident is not None:
        meters["servers"]["resident"] = snapshot.resident
    for key, matrices in meters.items():
        for meter, matrix in matrices.items():
            for item, row in zip(document[key], matrix, strict=True):
                samples = row if exact else row.round(DECIMALS)
                item[meter] = msgspec.Raw(msgspec.json.encode(samples.tolist()))
    return msgspec.json.encode(document)


def write(path: Path, text: str) -> None:
    with blaming(path):
        path.write_text(text, encoding="utf-8")


def _decode(text: str) -> Any:
    """Series become arrays as they are read: as Python's numbers they take four times the room."""
    try:
        outline = dict[str, list[_Item] | dict | str | float | int]
        return msgspec.json.decode(text, type=outline, dec_hook=_with_arrays)
    except (msgspec.ValidationError, OverflowError):
        return msgspec.json.decode(text)  # `Snapshot.from_dict` says better what is wrong.


def _with_arrays(_type: type, fields: Any) -> _Item:
    if not isinstance(fields, dict):
        raise TypeError
    for meter in (*Usage._fields, "resident"):
        if isinstance(series := fields.get(meter), list):
            fields[meter] = np.fromiter(series, float, len(series))
    return _Item(fields)


def _with_line_number(message: str, text: str) -> str:
    def line(found: re.Match[str]) -> str:
        data, at = text.encode(), int(found[1])
        number = data.count(b"\n", 0, at) + 1
        return f"on line {number}, at {data[at : at + 20].decode(errors='ignore')!r}"

    cause = re.sub(r"\(byte (\d+)\)", line, message.removeprefix("JSON is malformed: "))
    return f"This is not a snapshot's JSON: {cause}."

"""Read a trace from a file, a folder or a tar archive."""

import lzma
import re
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from dsm.core.errors import InvalidInput
from dsm.core.wording import some
from dsm.reading import blaming, check_size, read_text
from dsm.simulation.traces import formats
from dsm.simulation.traces.formats import CPU_UNITS
from dsm.simulation.traces.trace import ServerTrace, Trace, assemble

__all__ = ["CPU_UNITS", "Trace", "read"]

MAX_FILE_MIB = 512  # A longer trace can be a folder of files.
_NOT_DATA = re.compile(r"(^|/)(\.[^./]|__MACOSX|README|LICEN[CS]E|TERMS)", re.IGNORECASE)


class _File(NamedTuple):
    path: PurePath
    size: int
    open: Callable[[], IO[bytes]]


def read(path: Path, folder: str | None = None, cpu_unit: str | None = None) -> Trace:
    """Where `path` holds several folders, as PlanetLab's days, read `folder` or else the first."""
    with blaming(path):
        if path.is_dir():
            files = [_on_disk(one, path) for one in path.rglob("*") if one.is_file()]
            return _read_folder(path.resolve().name, files, folder, cpu_unit)
        if not {".tar", ".tgz"} & set(path.suffixes):
            if folder:
                raise InvalidInput(f"It is one file, and has no folder {folder}.")
            return assemble(path.name, _parse(_on_disk(path, path.parent), 0, cpu_unit))
        try:
            with tarfile.open(path) as tar:
                files = [_archived(member, tar) for member in tar if member.isfile()]
                return _read_folder(path.name, files, folder, cpu_unit)
        except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error):
            raise InvalidInput("The archive is damaged or cut short.") from None


def _on_disk(path: Path, root: Path) -> _File:
    return _File(path.relative_to(root), path.stat().st_size, lambda: path.open("rb"))


def _archived(member: tarfile.TarInfo, tar: tarfile.TarFile) -> _File:
    return _File(PurePath(member.name), member.size, lambda: tar.extractfile(member))  # type: ignore[arg-type,return-value]


def _read_folder(title: str, files: list[_File], wanted: str | None, cpu_unit: str | None) -> Trace:
    files = [file for file in files if not _NOT_DATA.search(file.path.as_posix())]
    folders = sorted({file.path.parent for file in files})
    if not folders:
        raise InvalidInput("It holds no trace files.")
    matching = [one for one in folders if wanted is None or f"/{one}".endswith(f"/{wanted}")]
    if not matching:
        raise InvalidInput(f"It has no folder {wanted}. Try {some(list(map(str, folders)), 20)}.")
    files = [file for file in files if file.path.parent == matching[0]]
    numbers = {path: number for number, path in enumerate(sorted(file.path for file in files))}
    servers: dict[str, ServerTrace] = {}
    # In the archive's own order, since going back in a compressed one starts it over.
    for file in files:
        with blaming(file.path):
            for server in _parse(file, numbers[file.path], cpu_unit):
                if servers.setdefault(server.name, server) is not server:
                    raise InvalidInput(f"Server {server.name} is in another file too.")
    if len(folders) > 1:
        title = f"{title}, {matching[0].name}"
    return assemble(title, [servers[name] for name in sorted(servers)])


def _parse(file: _File, number: int, cpu_unit: str | None) -> list[ServerTrace]:
    check_size(file.size, MAX_FILE_MIB)
    with file.open() as stream:
        text = read_text(stream, MAX_FILE_MIB).replace("\r\n", "\n").replace("\r", "\n")
    return formats.parse(text, file.path.name, number, cpu_unit)

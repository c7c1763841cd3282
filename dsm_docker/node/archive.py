"""A folder as a stream, with everything that overlayfs keeps in one.

GNU tar does the work, since it carries whiteouts, extended attributes and holes. Unpacking into
an empty folder, it refuses `..`, drops a leading `/`, and makes links that lead out only at the
end, so that nothing is written through them.
"""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dsm_docker.channel import CHUNK_BYTES, Body
from dsm_docker.records import NodeRefusal

_TAR = (
    "tar",
    "--file=-",
    "--numeric-owner",
    "--xattrs",
    "--xattrs-include=*",
    "--xattrs-exclude=trusted.overlay.origin",  # An inode on the node that it came from.
)


def pack(folder: Path) -> Iterator[bytes]:
    with _tar(folder, "--create", "--sparse", ".", stdout=subprocess.PIPE) as tar:
        yield from iter(lambda: tar.stdout.read(CHUNK_BYTES), b"")


def unpack(body: Body, folder: Path) -> None:
    """Replace `folder` with the archive's content."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    with (
        _tar(folder, "--extract", stdin=subprocess.PIPE) as tar,
        contextlib.suppress(BrokenPipeError),  # Tar has stopped, and its status says why.
        tar.stdin,
    ):
        tar.stdin.writelines(body)


@contextlib.contextmanager
def _tar(folder: Path, *arguments: str, **pipes: Any) -> Iterator[Any]:
    with tempfile.TemporaryFile("w+", errors="replace") as complaints:
        with subprocess.Popen([*_TAR, *arguments], cwd=folder, stderr=complaints, **pipes) as tar:
            yield tar
        if tar.returncode:
            complaints.seek(0)
            raise NodeRefusal(" ".join(complaints.read(1000).split()))

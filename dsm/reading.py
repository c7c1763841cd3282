"""Read a file within a limit, with errors that name it."""

import contextlib
from collections.abc import Iterator
from typing import IO

from dsm.core.errors import InvalidInput


def check_size(size: int, limit_mib: int) -> None:
    if size > limit_mib * 2**20:
        raise InvalidInput(f"It is {size / 2**20:,.0f} MiB, and the limit is {limit_mib:,}.")


def read_text(stream: IO[bytes], limit_mib: int) -> str:
    """A pipe or a device tells no size, and may have no end."""
    data = bytearray()
    while chunk := stream.read(2**20):
        if b"\0" in chunk:
            raise InvalidInput("It is not UTF-8 text. Save it as UTF-8, and uncompressed.")
        data += chunk
        if len(data) > limit_mib * 2**20:
            raise InvalidInput(f"It is longer than the limit of {limit_mib:,} MiB.")
    text = data.decode("utf-8-sig")
    if not text or text.isspace():
        raise InvalidInput("The file is empty.")
    return text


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
    except MemoryError:
        raise InvalidInput(f"{name}: It needs more memory than there is.") from None
    except OSError as error:
        raise InvalidInput(f"{name}: {error.strerror or error}.") from None

"""Errors that name the file which was being read."""

import contextlib
from collections.abc import Iterator

from dsm.core.errors import InvalidInput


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

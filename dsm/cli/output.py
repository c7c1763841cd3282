"""Reports and progress, for the commands that show what DSM would do."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from dsm.core.errors import InvalidInput
from dsm.core.wording import printable

new_file = click.Path(dir_okay=False, writable=True, path_type=Path)


def _check_report(_context: Any, _option: Any, path: Path | None) -> Path | None:
    """Fail before the work is done, and never write over a snapshot or a trace."""
    if path:
        if path.suffix.lower() not in (".html", ".htm"):
            raise InvalidInput(f"{path}: A report's name must end in .html.")
        if not path.parent.is_dir():
            raise InvalidInput(f"{path}: There is no folder {path.parent}.")
        importlib.import_module("dsm.report.html")
    return path


report_option = click.option(
    "--report",
    type=new_file,
    metavar="FILE.html",
    callback=_check_report,
    help="Also write the result as one self-contained page.",
)


def print_line(text: str, err: bool = False) -> None:
    click.echo(printable(text), err=err)


@contextlib.contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on standard error. A log gets one line when it is full."""
    with Progress(console=Console(stderr=True)) as bar:
        yield functools.partial(bar.advance, bar.add_task(f"{label:25}", total=total))

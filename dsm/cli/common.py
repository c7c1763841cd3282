"""Options and output that the commands share. Nothing here is slow to import."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dsm.core.errors import InvalidInput
from dsm.core.wording import printable

_MINUTES = {"m": 1, "h": 60, "d": 1440}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


class Amount(click.FloatRange):
    """Click takes `nan` to be within any range."""

    name = "number"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        if math.isnan(amount := super().convert(value, param, ctx)):
            self.fail("nan is not a number.", param, ctx)
        return amount


class Duration(click.ParamType):
    name = "duration"

    def convert(self, value: Any, param: Any, ctx: Any) -> timedelta:
        span = as_span(value)
        if not span or span.days > 366:
            self.fail(f"{value} is not like 90m, 12h or 7d, up to a year.", param, ctx)
        return span


def as_span(text: str) -> timedelta | None:
    """From 90m, 12h or 7d."""
    match = re.fullmatch(r"(\d{1,8}(?:\.\d+)?)([mhd])", text)
    return timedelta(minutes=float(match[1]) * _MINUTES[match[2]]) if match else None


def _split_settings(_context: Any, _option: Any, settings: Sequence[str]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise InvalidInput(f"`{setting}` is not of the form NAME=VALUE.")
    return dict(setting.split("=", 1) for setting in settings)


parameter_option = click.option(
    "-p",
    "--parameter",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_split_settings,
    help="Set a parameter of the strategy. Repeatable.",
)


os_cloud_option = click.option(
    "--os-cloud",
    metavar="NAME",
    help="An administrator's entry in clouds.yaml. Without it: the credentials in watcher.conf, "
    "or else OS_CLOUD and the other OS_ variables.",
)


def telemetry_options(command: Any) -> Any:
    kinds = click.Choice(["prometheus", "aetos", "gnocchi"])
    driver_help = "The kind of telemetry. Aetos and Gnocchi are found in Keystone's catalog."
    url_help = "The address of Prometheus, or of what --driver names."
    command = click.option("--driver", type=kinds, help=driver_help)(command)
    return click.option("--telemetry", "url", metavar="URL", help=url_help)(command)


def config_option(name: str, help_text: str) -> Any:
    return click.option(
        name,
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        help=f"{help_text} Its conf.d folder is read too. Repeatable, and takes a folder.",
    )


def credentials_options(command: Any) -> Any:
    """For a command that needs no telemetry."""
    config = config_option("--config-file", "A watcher.conf, for its credentials.")
    return os_cloud_option(config(command))


def cloud_options(command: Any) -> Any:
    """For a command that reads the cloud and its telemetry as an audit does."""
    config = config_option("--config-file", "A watcher.conf, or any file with DSM's sections.")
    return os_cloud_option(telemetry_options(config(command)))


def print_json(result: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(result), indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    table = Table(title=as_text(title), title_justify="left", box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(as_text(header), overflow="fold")
    for row in rows:
        table.add_row(*map(as_text, row))
    Console().print(table)


def as_text(value: Any) -> Text:
    """A tenant chooses a server's name, so it must be neither markup nor an escape sequence."""
    return Text(printable(str(value)))

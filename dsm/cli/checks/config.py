"""Do a service's files mean the same, however the service is started?"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from oslo_config import cfg

from dsm.cli import live
from dsm.cli.checks.finding import Finding
from dsm.core.wording import some


def check_precedence(paths: Sequence[Path]) -> Iterator[Finding]:
    """A conf.d folder overrides its file, unless the file is named with --config-file."""
    in_folders, named = _values(live.default_files(paths)), _values(paths)
    if torn := [name for name, value in in_folders.items() if named.get(name, value) != value]:
        yield Finding(
            "warning",
            "configuration",
            f"{paths[0]} and a conf.d folder disagree on {some(torn)}. The file wins here, as in "
            "a service that is started with --config-file. In any other, the folder wins.",
            "Set each in one place only.",
        )


def _values(paths: Sequence[Path]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for path in filter(Path.is_file, paths):
        sections: dict[str, dict[str, list[str]]] = {}
        cfg.ConfigParser(str(path), sections).parse()
        values |= {f"[{s}] {name}": v for s, own in sections.items() for name, v in own.items()}
    return values

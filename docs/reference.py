"""Write reference.md from the declarations in the code: `python docs/reference.py`."""

import importlib.metadata
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from keystoneauth1 import loading
from oslo_config import cfg

from dsm.core.placement import PlacementParameters
from dsm.core.strategies import STRATEGIES
from dsm.core.strategies.containers.parameters import ReschedulingParameters

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Reference

Written by `python docs/reference.py` from the declarations in the code.

## Parameters of the strategies

Set them with `-p NAME=VALUE`, on `dsm plan` or on `openstack optimize audit create`. In Watcher a
strategy's name starts with `dsm_`. An audit of `dsm_scale` also names its [services](scaling.md).
"""
OPTIONS = """## Configuration options

A section that names a service to connect to also takes keystoneauth's usual options, such as
`auth_type`, `cafile` and `timeout`.
"""
_KINDS = {"Float": "number", "String": "text", "HostAddress": "address"}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}


def page() -> str:
    return "\n".join([INTRODUCTION, *_strategies(), OPTIONS, *_sections()])


def _strategies() -> Iterator[str]:
    declared = {name: strategy.parameters for name, strategy in STRATEGIES.items()}
    declared["placement, for `dsm explain --flavor`"] = PlacementParameters
    declared["rescheduling, for `dsm container`"] = ReschedulingParameters
    for name, parameters in declared.items():
        rows = (
            (parameter, _values(schema), schema["default"], schema["description"])
            for parameter, schema in parameters.schema().items()
        )
        yield _table(name, rows)


def _sections() -> Iterator[str]:
    # keystoneauth words its own options, differently from one release to the next.
    borrowed = loading.get_session_conf_options() + loading.get_auth_common_conf_options()
    points = importlib.metadata.distribution("openstack-dsm").entry_points
    sections: dict[str, list[cfg.Opt]] = {}
    for point in points.select(group="oslo.config.opts"):
        for group, options in point.load()():
            listed = sections.setdefault(getattr(group, "name", group), [])
            listed += [option for option in options if option not in listed + borrowed]
    for group, options in sorted(sections.items()):
        rows = ((one.dest, _values(_schema(one.type)), one.default, one.help) for one in options)
        yield _table(f"[{group}]", rows)


def _schema(kind: Any) -> dict[str, Any]:
    name = type(kind).__name__
    return {
        "type": _KINDS.get(name, name.lower()),
        "enum": getattr(kind, "choices", None),
        "minimum": getattr(kind, "min", None),
        "maximum": getattr(kind, "max", None),
    }


def _values(schema: dict[str, Any]) -> str:
    schema = schema.get("anyOf", [schema])[0]
    if schema.get("enum"):
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    bounds = [
        f"{word} {schema[k]:,.12g}" for k, word in _BOUNDS.items() if schema.get(k) is not None
    ]
    return " ".join([schema["type"], *bounds])


def _table(title: str, rows: Iterable[tuple[str, str, Any, str]]) -> str:
    lines = [f"### {title}", "", "| Name | Values | Default | Meaning |", "|---|---|---|---|"]
    for name, values, default, meaning in rows:
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`".replace('"', "")
        meaning = " ".join(meaning.split()).replace("|", r"\|").replace("<", r"\<")
        lines.append(f"| `{name}` | {values} | {shown} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

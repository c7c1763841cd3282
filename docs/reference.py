"""Write reference.md from the declarations in the code: `python docs/reference.py`."""

import importlib.metadata
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from keystoneauth1 import loading
from oslo_config import cfg

from dsm.core.parameters import Parameters
from dsm.core.strategies import STRATEGIES
from dsm.core.strategies.containers.parameters import ReschedulingParameters
from dsm.core.strategies.migration.parameters import MEMORY_LIMIT

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Reference

Written by `python docs/reference.py` from the declarations in the code.

## Parameters

Set them with `-p NAME=VALUE`, on `dsm` or `openstack optimize audit create`.
"""
OPTIONS = """## Configuration options

`[dsm]` and `[dsm_inventory]` go in watcher.conf, `[dsm_agent]` and `[dsm_scheduler]` in nova.conf.
`[dsm_telemetry]` goes in both, and also takes keystoneauth's options, such as `timeout`.
"""
# What help cannot say, since Watcher cancels audits when a schema's text changes.
_ADDITIONS = {
    "memory_threshold": f"Unset, the greater of {MEMORY_LIMIT} and `upper_threshold`; "
    "in paper mode, `upper_threshold`."
}
# Endings that several options' help shares, and the footnote that stands for each.
_FOOTNOTES = {
    r" An aggregate's \S+ overrides it\.$": "An aggregate's `dsm:NAME` overrides it. "
    "`dsm explain` and `dsm capacity` take it with `-p`.",
    r" Each key is a shell pattern .*": "Each key is a shell pattern for host names, and the "
    "first that matches counts.",
    r": PromQL in which .*": "See [your own queries](telemetry.md#your-own-queries).",
}
_KINDS = {"Float": "number", "String": "text", "HostAddress": "address"}


def page() -> str:
    return "\n".join([INTRODUCTION, *_strategies(), OPTIONS, *_sections()])


def _strategies() -> Iterator[str]:
    titles = {Parameters: "Every strategy"}
    titles |= {strategy.parameters: name for name, strategy in STRATEGIES.items()}
    titles[ReschedulingParameters] = "dsm container reschedule"
    for parameters, title in titles.items():
        base = next((one for one in parameters.__mro__[1:] if one in titles), None)
        inherited = base.schema() if base else {}
        rows = (
            (name, schema, schema["default"], f"{schema['description']} {_ADDITIONS.get(name, '')}")
            for name, schema in parameters.schema().items()
            if schema != inherited.get(name)
        )
        yield f"### {title}\n"
        if base not in (None, Parameters):
            yield f"Those of {titles[base]}, and:\n"
        yield _table(rows)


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
        yield f"### [{group}]\n"
        yield _table((one.dest, _schema(one.type), one.default, one.help) for one in options)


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
    low, high = schema.get("exclusiveMinimum", schema.get("minimum")), schema.get("maximum")
    if low is None:
        return schema["type"]
    above = ">" if "exclusiveMinimum" in schema else ""
    if high is None:
        return f"{schema['type']} {above or '≥'}{low:,.12g}"
    return f"{schema['type']} {above}{low:,.12g}\N{EN DASH}{high:,.12g}"


def _table(rows: Iterable[tuple[str, dict[str, Any], Any, str]]) -> str:
    lines = ["| Name and default | Values | Meaning |", "|---|---|---|"]
    footnotes = {}
    for name, schema, default, meaning in rows:
        shown = "" if default in (None, [], {}) else f"={json.dumps(default)}".replace('"', "")
        meaning = " ".join(meaning.split())
        for ending, footnote in _FOOTNOTES.items():
            meaning, found = re.subn(rf"\.?{ending}", ".†", meaning)
            if found:
                footnotes[ending] = f"\n† {footnote}"
        meaning = meaning.replace("|", r"\|").replace("<", r"\<")
        lines.append(f"| `{name}{shown}` | {_values(schema)} | {meaning} |")
    return "\n".join([*lines, *footnotes.values()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

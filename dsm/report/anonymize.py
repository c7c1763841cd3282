"""Replace every name in a snapshot, and leave what the strategies decide as it was."""

import collections
import re
from collections.abc import Callable
from typing import Any

from dsm.core.reasons.base import WORDINGS

# Fields that hold the same names share a word. Any other text is replaced under its own field's
# name, so a new field is private until it is listed as public.
_WORDS = {
    "host": ("hosts.name", "host", "hosts", "source", "destination"),
    "server": ("servers.id", "server", "servers", "members", "carrier"),
    "flavor": ("flavors.id", "flavor"),
    "project": ("projects", "opt_out_projects"),
    "CUSTOM_TRAIT": ("traits", "required_traits", "forbidden_traits"),
    "CUSTOM_CLASS": ("resources", "held_resources"),
    "service": ("services.name",),
    "size": ("flavors.name",),
    "aggregate": (
        *("aggregates", "open_aggregates", "opt_out_aggregates"),
        *("member_of", "forbidden_aggregates"),
    ),
    "feature": ("cpu_features",),
    "reason": ("why_fixed",),
}
_WORD_OF = {field: word for word, fields in _WORDS.items() for field in fields}
_PUBLIC_FIELDS = {
    *("time", "changed", "room_made", "state", "status", "policy", "task", "microversion"),
    *("since", "until", "action", "purpose", "relief_only_hours", "time_zone"),
}
_PUBLIC_TEXTS = {
    "CUSTOM_TRAIT": re.compile(r"(COMPUTE|HW|MISC|OWNER|STORAGE|CUSTOM_DSM)_\w+"),
    "CUSTOM_CLASS": re.compile(r"(?!CUSTOM_)[A-Z0-9_]+"),
    # What `Flavor.as_server` reads.
    "spec": re.compile(r"hw:(cpu_\w+_(policy|mask)|(cpu|emulator_threads)_policy|mem_page_size)"),
    "amount": re.compile(r"required|forbidden|[0-9]+"),
}
_REQUEST = re.compile(r"(resources|trait)([\w-]*):(.+)")
_NEW_MEMBER = "new member of "  # How the id of a service's next member begins.

_Rename = Callable[[str, str], str]


def anonymized(document: dict[str, Any]) -> dict[str, Any]:
    """Names are numbered in their sorted order, since ties are broken by it."""
    seen = collections.defaultdict(set)

    def collect(word: str, text: str) -> str:
        if not _is_public(word, text):
            seen[word].add(text)
        return text

    _renamed(document, "", "", collect)
    names = {
        (word, text): f"{word}{'_' if word.isupper() else '-'}{number:0{len(str(len(texts)))}}"
        for word, texts in seen.items()
        for number, text in enumerate(sorted(texts), 1)
    }
    for subject in seen["subject"] & seen["aggregate"]:
        names["subject", subject] = names["aggregate", subject]
    return _renamed(document, "", "", lambda word, text: names.get((word, text), text))


def _is_public(word: str, text: str) -> bool:
    if word == "code":
        return text in WORDINGS
    return word in _PUBLIC_TEXTS and bool(_PUBLIC_TEXTS[word].fullmatch(text))


def _renamed(value: Any, parent: str, field: str, rename: _Rename) -> Any:
    word = _WORD_OF.get(f"{parent}.{field}") or _WORD_OF.get(field, field)
    if isinstance(value, list):
        return [_renamed(item, parent, field, rename) for item in value]
    if isinstance(value, dict) and field == "extra_specs":
        return dict(_renamed_spec(key, text, rename) for key, text in value.items())
    if isinstance(value, dict) and word == "CUSTOM_CLASS":
        return {rename(word, name): amount for name, amount in value.items()}
    if isinstance(value, dict):
        return {key: _renamed(item, field, key, rename) for key, item in value.items()}
    if not isinstance(value, str) or field in _PUBLIC_FIELDS:
        return value
    if field == "members" and value.startswith(_NEW_MEMBER):
        return _NEW_MEMBER + rename("service", value.removeprefix(_NEW_MEMBER))
    return None if (parent, field) == ("servers", "name") else rename(word, value)


def _renamed_spec(key: str, text: str, rename: _Rename) -> tuple[str, str]:
    if request := _REQUEST.fullmatch(key):
        kind, group, name = request.groups()
        name = rename("CUSTOM_TRAIT" if kind == "trait" else "CUSTOM_CLASS", name)
        return f"{kind}{group and rename('group', group)}:{name}", rename("amount", text)
    return (key, text) if _is_public("spec", key) else (rename("spec", key), rename("text", text))

"""Replace every name in a snapshot, and leave what the strategies decide as it was."""

import collections
import re
from collections.abc import Callable
from typing import Any

# Fields that hold the same names share a word. Any other text is replaced under its own field's
# name, so a new field is private until it is listed as public.
_WORDS = {
    "host": ("hosts.name", "host", "source", "destination"),
    "server": ("servers.id", "server", "members"),
    "flavor": ("flavors.id", "flavor"),
    "project": ("projects",),
    "CUSTOM_TRAIT": ("traits", "required_traits", "forbidden_traits"),
    "service": ("services.name",),
    "size": ("flavors.name",),
    "aggregate": ("aggregates",),
    "feature": ("cpu_features",),
    "spec": ("extra_specs",),
    "reason": ("why_fixed",),
}
_WORD_OF = {field: word for word, fields in _WORDS.items() for field in fields}
_PUBLIC_FIELDS = {"time", "changed", "state", "status", "policy"}
_PUBLIC_TEXTS = {
    "CUSTOM_TRAIT": re.compile(r"(COMPUTE|HW|MISC|OWNER|STORAGE|CUSTOM_DSM)_\w+"),
    "reason": re.compile(r"it is locked|its guest is not running|it has (pinned CPUs|huge pages)"),
}
_NEWCOMER = "new member of "  # See `Service.newcomer_id`.

_Rename = Callable[[str, str], str]


def anonymized(document: dict[str, Any]) -> dict[str, Any]:
    """Names are numbered in their sorted order, since ties are broken by it."""
    seen = collections.defaultdict(set)

    def collect(word: str, text: str) -> str:
        seen[word].add(text)
        return text

    _renamed(document, "", "", collect)
    names = {
        (word, text): f"{word}{'_' if word.isupper() else '-'}{number:0{len(str(len(texts)))}}"
        for word, texts in seen.items()
        for number, text in enumerate(sorted(texts), 1)
    }
    return _renamed(document, "", "", lambda word, text: names[word, text])


def _renamed(value: Any, parent: str, field: str, rename: _Rename) -> Any:
    if isinstance(value, list):
        return [_renamed(item, parent, field, rename) for item in value]
    if isinstance(value, dict) and field == "extra_specs":
        return {rename("spec", key): rename("value", text) for key, text in value.items()}
    if isinstance(value, dict):
        return {key: _renamed(item, field, key, rename) for key, item in value.items()}
    if not isinstance(value, str) or field in _PUBLIC_FIELDS:
        return value
    if (parent, field) == ("servers", "name"):
        return None
    if field == "members" and value.startswith(_NEWCOMER):
        return _NEWCOMER + rename("service", value.removeprefix(_NEWCOMER))
    word = _WORD_OF.get(f"{parent}.{field}") or _WORD_OF.get(field, field)
    public = _PUBLIC_TEXTS.get(word)
    return value if public and public.fullmatch(value) else rename(word, value)

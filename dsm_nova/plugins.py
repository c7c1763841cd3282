"""Nova loads plug-ins by dotted path, and a path may name a function that finds them."""

from typing import Any

from stevedore import ExtensionManager


def find(namespace: str) -> list[type]:
    found = ExtensionManager(namespace, on_load_failure_callback=_raise)
    return [found[name].plugin for name in sorted(found.names())]


def _raise(_manager: Any, _entry_point: Any, error: BaseException) -> None:
    raise error

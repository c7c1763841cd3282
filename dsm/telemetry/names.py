"""Nova and a source of measurements may each know a host by its short or its full name."""

import collections
import re
from collections.abc import Iterable


def match_hosts(hosts: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The source's name for each of Nova's hosts that it can be told for certain.

    Letter case and a port do not matter. `compute-1` is `compute-1.example.org` unless either
    side has a second `compute-1`, and names in different domains are different hosts.
    """
    ours, theirs = _by_first_label(hosts), _by_first_label(known)
    matches = {}
    for first_label, namesakes in ours.items():
        candidates = theirs.get(first_label, [])
        for host in namesakes:
            found = [name for name in candidates if name == host]
            found = found or [name for name in candidates if _plain(name) == _plain(host)]
            if not found and len(namesakes) == 1:
                found = [name for name in candidates if _one_extends_other(host, name)]
            if len(found) == 1:
                matches[host] = found[0]
    return matches


def _by_first_label(names: Iterable[str]) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for name in set(names):
        plain = _plain(name)
        groups[plain if _is_address(plain) else plain.partition(".")[0]].append(name)
    return groups


def _plain(name: str) -> str:
    return re.sub(r"\.?(:\d+)?$", "", name.lower())


def _is_address(name: str) -> bool:
    return name.replace(".", "").isdigit()


def _one_extends_other(one: str, other: str) -> bool:
    shorter, longer = sorted((_plain(one), _plain(other)), key=len)
    return longer.startswith(f"{shorter}.")

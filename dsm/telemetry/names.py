"""Nova and a source of measurements may each know a host by its short or its full name."""

import collections
import functools
import re
from collections.abc import Iterable, Mapping, Sequence

# Where deployments put a host's name. `nodename` is the kernel's, which is Nova's default too.
NAME_LABELS = ("fqdn", "nodename", "hostname", "host", "node", "instance")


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


def name_series(series: Sequence[Mapping[str, str]], label: str) -> dict[str, list[int]]:
    """The numbers of the series that each name stands for, given their labels.

    `label` is trusted. The usual others add names that are new and belong to one machine.
    """
    named = by_label(series, label)
    for other in NAME_LABELS:
        earlier = _by_first_label(named)
        for name, numbers in by_label(series, other).items():
            plain = _plain(name)
            namesakes = earlier.get(plain.partition(".")[0], ())
            known = any(plain == _plain(one) or _one_extends_other(name, one) for one in namesakes)
            machines = {(series[n].get(label), series[n].get("instance")) for n in numbers}
            if not known and not _is_address(plain) and len(machines) == 1:
                named[name] = numbers
    return named


def by_label(series: Sequence[Mapping[str, str]], label: str) -> dict[str, list[int]]:
    """The numbers of the series that have each value of the label."""
    groups: dict[str, list[int]] = {}
    for number, labels in enumerate(series):
        if label in labels:
            groups.setdefault(labels[label], []).append(number)
    return groups


def _by_first_label(names: Iterable[str]) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for name in set(names):
        plain = _plain(name)
        groups[plain if _is_address(plain) else plain.partition(".")[0]].append(name)
    return groups


@functools.lru_cache(100_000)
def _plain(name: str) -> str:
    return re.sub(r"\.?(:\d+)?$", "", name.lower())


def _is_address(name: str) -> bool:
    return name.replace(".", "").isdigit()


def _one_extends_other(one: str, other: str) -> bool:
    shorter, longer = sorted((_plain(one), _plain(other)), key=len)
    return longer.startswith(f"{shorter}.")

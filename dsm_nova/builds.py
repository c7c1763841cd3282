"""The servers that a worker has placed and Nova does not yet list on their hosts."""

import itertools
from typing import Any, NamedTuple

from dsm_nova.request import Request
from dsm_nova.rounds import Round


class Build(NamedTuple):
    request: Request
    column: int  # Of its host, in the ledger.
    placed_at: float
    host_state: Any  # Kept for one server of several, which Nova may yet take back.


class Builds:
    """An image can take minutes to fetch, and until then no sample can show the server."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._builds: list[Build] = []

    def add(self, done: Round, host: int) -> Build:
        state = done.hosts[host] if done.request.instances > 1 else None
        build = Build(done.request, int(done.seen.columns[host]), done.opened_at, state)
        self._builds.append(build)
        return build

    def pop_retracted(self) -> list[Build]:
        """Those of a request that found too few hosts, whose states Nova marks as out of date."""
        retracted = [build for build in self._builds if _is_retracted(build)]
        if retracted:
            self._builds = [build for build in self._builds if not _is_retracted(build)]
        return retracted

    def waiting(self, current: Round) -> list[tuple[int, Request]]:
        """Those that are still to appear on one of the round's hosts, each with its position."""
        if not self._builds:
            return []
        kept, waiting = [], []
        position = dict(zip(current.seen.columns.tolist(), itertools.count()))
        for build in self._builds:
            if current.opened_at - build.placed_at > self._timeout_s:
                continue
            if (host := position.get(build.column)) is not None:
                if build.request.uuid in current.hosts[host].instances:
                    continue
                waiting.append((host, build.request))
            kept.append(build)
        self._builds = kept
        return waiting


def _is_retracted(build: Build) -> bool:
    return build.host_state is not None and build.host_state.updated is None

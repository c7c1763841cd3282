"""What the filters and weighers of one scheduler worker share."""

import functools
import threading
from typing import Any

import nova.conf
from oslo_concurrency import processutils
from oslo_config import cfg

import dsm.telemetry
from dsm.core.placement import formulas
from dsm.core.placement.ledger import Ledger
from dsm_nova import options
from dsm_nova.builds import Builds
from dsm_nova.cache import LoadCache
from dsm_nova.hosts import KnownHosts
from dsm_nova.request import Request
from dsm_nova.rounds import Round, judgeable

LONGEST_CLAIM_S = 180


class Worker:
    """Requests run side by side, so each counts the hosts that the others are about to take."""

    def __init__(self, conf: cfg.ConfigOpts, cache: LoadCache) -> None:
        self._parameters = options.load_parameters(conf)
        own = conf[options.GROUP]
        self._workers = (
            own.total_workers or conf.scheduler.workers or processutils.get_worker_count()
        )
        self._retries = conf.scheduler.max_attempts - 1
        self._known = KnownHosts(cache, own.max_sample_age)
        self._ledger = Ledger(own.warm_up)
        self._clock = cache.clock
        self._rounds: dict[int, Round] = {}  # By thread.
        self._builds = Builds(timeout_s=2 * own.warm_up)
        self._version = 0  # Rises whenever a server is placed, or is about to be.
        self.lock = threading.RLock()
        self.ranks = False  # Whether DSM's weighers are on, and put overloaded hosts last.

    def round(self, hosts: list[Any], spec: Any, plugin: type) -> Round | None:
        """The round that this thread is in, brought up to date. None if DSM can judge no host."""
        with self.lock:
            now, thread = self._clock(), threading.get_ident()
            current = self._rounds.get(thread)
            if current is None or current.spec() is not spec or plugin in current.plugins:
                current = None
            self._settle(now, keep=current)
            if current is None or thread not in self._rounds:
                self._rounds.pop(thread, None)
                if not (hosts := judgeable(hosts)):
                    return None
                current = self._rounds[thread] = self._open(hosts, spec, now)
            elif current.version != self._version:
                self._assess(current, self._builds.waiting(current))
            current.plugins.add(plugin)
            return current

    def expect(self, current: Round, host: int) -> None:
        """Count the server on a host until Nova has claimed one for it."""
        with self.lock:
            if current.chosen != host:
                current.chosen = host
                current.version += 1
                self._version += 1

    def _open(self, hosts: list[Any], spec: Any, now: float) -> Round:
        for build in self._builds.pop_retracted():
            self._ledger.retract(build.column, build.request.size)
        current = Round(hosts, spec, self._parameters, self._known, now)
        self._ledger.grow(len(self._known))
        waiting = self._builds.waiting(current)
        self._ledger.observe(current.seen, current.total(waiting), current.host_updates, now)
        self._assess(current, waiting)

        # Nova never takes back a host that a filter dropped. So keep one for each server of the
        # request, each concurrent request that may take the room first, and each retry.
        concurrent = (len(waiting) + len(self._rounds)) * self._workers
        if self.ranks:
            current.spare(current.request.instances + concurrent + self._retries)
        else:  # Nothing would put those last, so they are kept only when there is no other.
            current.spare(0 if current.has_room() else 1 + self._retries)
        return current

    def _assess(self, current: Round, waiting: list[tuple[int, Request]]) -> None:
        hosts = self._ledger.hosts(current.seen)
        typical, settings = self._ledger.typical, current.settings
        concurrent = [other for other in self._rounds.values() if other is not current]
        if claiming := current.choices_of(concurrent):
            hosts = hosts.receiving(current.total(claiming))
        current.assessment = formulas.assess(hosts, current.growth, typical, settings)

        crowding = None
        if self._workers > 1 and (concurrent or waiting):
            # Requests are dealt to the workers in turn, and all of them choose alike. A request
            # for several servers goes to one worker alone.
            own = current.total([(n, r) for n, r in waiting + claiming if r.instances == 1])
            own += current.growth * (current.request.instances == 1)
            others = own * (self._workers - 1)
            crowding = formulas.crowding(hosts, others, typical, settings, current.assessment)
        current.penalty = formulas.penalty(current.assessment, crowding, settings)
        current.version = self._version

    def _settle(self, now: float, keep: Round | None) -> None:
        """Enter the choices that Nova has made since, and forget requests that came to nothing."""
        for thread, other in list(self._rounds.items()):
            if other is keep:
                continue
            over = other.spec() is None or now - other.opened_at > LONGEST_CLAIM_S
            if (claimed := other.claimed()) is not None:
                request, column, placed_at, _ = self._builds.add(other, claimed)
                self._ledger.place(column, request.size, placed_at)
            elif not over:
                continue
            del self._rounds[thread]
            self._version += 1


@functools.cache
def this_worker() -> Worker:
    """Built with the first plug-in, so that a mistake in nova.conf stops the scheduler's start."""
    conf, cache = nova.conf.CONF, LoadCache()
    worker = Worker(conf, cache)
    cache.follow(dsm.telemetry.load(conf), conf[options.GROUP].refresh_interval)
    return worker

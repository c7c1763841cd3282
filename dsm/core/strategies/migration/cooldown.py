"""What is left alone for a while, so that nothing goes back and forth or fails over and over."""

import collections

import numpy as np

from dsm.core.model.snapshot import Snapshot

MAX_DOUBLINGS = 4


class Cooldowns:
    def __init__(self, snapshot: Snapshot, minutes: float) -> None:
        cooldown_s = 60 * minutes
        # Hosts that were parked or woken lately.
        self.hosts = np.array(
            [bool(h.changed and snapshot.age(h.changed) < cooldown_s) for h in snapshot.hosts], bool
        )

        # The status of each such server's last move. Each further failure doubles its cooldown.
        self.servers: dict[str, str] = {}
        failures: collections.Counter[str] = collections.Counter()
        failed_from = collections.defaultdict(set)
        for move in sorted(snapshot.migrations, key=lambda move: move.time):
            age_s, failed = snapshot.age(move.time), move.status == "failed"
            if age_s < cooldown_s * 2 ** min(failures[move.server] * failed, MAX_DOUBLINGS):
                self.servers[move.server] = move.status
            failures[move.server] = failures[move.server] + 1 if failed else 0
            if failed and age_s < cooldown_s and move.destination in snapshot.host_index:
                failed_from[snapshot.host_index[move.destination]].add(move.source)

        # Failures from several sources point at the destination.
        self.destinations = [host for host, sources in failed_from.items() if len(sources) > 1]

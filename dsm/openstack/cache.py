"""The slow lists, kept between audits and brought up to date with what has changed."""

import threading
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

from dsm.core.model.records import Server
from dsm.openstack.api import Document
from dsm.openstack.cloud import Volume, Volumes
from dsm.openstack.compute import Compute

# Nova does not count a changed tag or a removed metadata key as a change of the server, and it
# forgets a deletion once the row is archived. So everything is read again this often.
FULL_READ_EVERY = timedelta(hours=1)
# Allows for slow transactions, and for clocks that differ.
OVERLAP = timedelta(minutes=1)

_NEVER = datetime.min.replace(tzinfo=timezone.utc)
_GONE = ("DELETED", "SOFT_DELETED")


class ListCache:
    """Nova spends 5 ms on each server and hypervisor that it lists. Callers share the documents."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._lock = threading.Lock()
        self._servers: dict[str, Document] = {}
        self._servers_read = self._servers_refreshed = _NEVER
        self._hypervisors: list[Document] = []
        self._hypervisors_read = _NEVER
        self._hosts: set[str] = set()
        self._volumes: dict[str, Volume] = {}
        self.records: dict[str, tuple[Any, Server]] = {}  # Each with what it was made from.

    def servers(self, hosts: Collection[str]) -> list[Document]:
        """All are read again when the hosts change: a cell that was down told of no changes."""
        with self._lock:
            now = datetime.now(timezone.utc)
            if _is_recent(self._servers_read, now) and self._hosts == set(hosts):
                changed = self._compute.servers(self._servers_refreshed - OVERLAP)
                servers = self._servers | {server["id"]: server for server in changed}
                self._servers = {key: s for key, s in servers.items() if s["status"] not in _GONE}
            else:
                self._servers = {server["id"]: server for server in self._compute.servers()}
                self._servers_read, self._hosts = now, set(hosts)
                self._volumes, self.records = {}, {}
            self._servers_refreshed = now
            return list(self._servers.values())

    def volumes(self, cinder: Volumes, volume_ids: set[str]) -> dict[str, Volume]:
        """Each is read once between two full readings of the servers."""
        self._volumes = known = self._volumes | cinder.find(volume_ids - self._volumes.keys())
        return known

    def hypervisors(self, services: Iterable[Document]) -> list[Document]:
        """Read again as soon as there is a service that they do not cover."""
        now, known = datetime.now(timezone.utc), {h["service"]["id"] for h in self._hypervisors}
        covered = all(service["id"] in known for service in services)
        if not (covered and _is_recent(self._hypervisors_read, now)):
            self._hypervisors, self._hypervisors_read = self._compute.hypervisors(), now
        return self._hypervisors


def _is_recent(moment: datetime, now: datetime) -> bool:
    return timedelta() <= now - moment < FULL_READ_EVERY  # The clock may have been set back.

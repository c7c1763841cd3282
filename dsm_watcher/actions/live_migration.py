"""Sees one live migration through, and leaves its server sound if it fails."""

import contextlib
import time

from dsm.core.errors import DsmError, Unavailable
from dsm.core.load.convergence import Convergence
from dsm.core.reasons import Outcome, Reason
from dsm.openstack.api import Document, NotFound, Refused
from dsm.openstack.compute import Compute
from dsm.openstack.migrations import COMPLETED, FAILED
from dsm.openstack.servers import HOST, STATE, TASK
from dsm_watcher.actions.base import CAUSE_PATIENCE_S, through_outage, wait_for
from dsm_watcher.options import CONF

# Nova refuses an abort at some stages of a move, and loses one between two of them.
ABORT_REPEAT_S, ABORT_PATIENCE_S = 20, 120
# Nova 33 and 34 roll a move back, show the server as active, and only then put it in ERROR.
ERROR_PATIENCE_S = 15


class LiveMigration:
    def __init__(self, compute: Compute, server: str, source: str, destination: str) -> None:
        self._compute, self._id = compute, server
        self._source, self._destination = source, destination
        self._path = f"/servers/{server}"
        self._earlier = {record["uuid"] for record in compute.migrations(instance_uuid=server)}
        self._convergence = Convergence(CONF.dsm.migration_progress_interval)

    def run(self) -> None:
        """Raises a `DsmError` with the cause, and with how the server was left."""
        try:
            self._run()
        except NotFound:
            raise DsmError(Outcome.SERVER_DELETED()) from None

    def _run(self) -> None:
        arguments = {"host": self._destination, "block_migration": "auto"}
        try:
            self._request = self._compute.act(self._id, "os-migrateLive", arguments)
        except Refused as error:
            self._server()  # It may be gone.
            refusal = Outcome.MOVE_REFUSED(words=str(error))
            raise _ended(Outcome.SERVER_UNHARMED(), refusal) from None
        cause = wait_for(self._ending, CONF.dsm.migration_timeout) or Outcome.MOVE_TIMED_OUT()
        if not isinstance(cause, Reason):
            return
        try:
            standing = through_outage(self._settle)
        except Unavailable:
            standing = Outcome.SERVER_UNSETTLED()
        if standing:
            raise _ended(standing, cause)

    def _settle(self) -> Reason | None:
        """How the server is left, unless it has arrived after all."""
        if not self._stop():  # The next move needs the link.
            return Outcome.SERVER_UNSETTLED()
        server = self._server()
        if server[HOST] == self._destination and server[STATE] != "error":
            return None
        return self._restore()

    def _ending(self) -> Reason | bool:
        """True once the server has arrived, or else a cause to go no further."""
        record, server = self._record(), self._server()
        status = record["status"] if record else None
        if status in COMPLETED:
            return True
        # A server at rest may also have arrived, while its source is still cleaning up.
        if status in FAILED or (not server[TASK] and server[HOST] != self._destination):
            return self._failure()
        # Nova would show the move as running for ever, and an ongoing plan blocks all audits.
        for host in self._compute.down_hosts() & {self._source, self._destination}:
            return Outcome.MOVE_LOST_HOST(host=host)
        return status == "running" and self._has_stalled() and Outcome.MOVE_NOT_CONVERGING()

    def _has_stalled(self) -> bool:
        for progress in self._compute.get(f"{self._path}/migrations")["migrations"]:
            if progress["memory_total_bytes"]:  # Local disks are copied first.
                remaining = progress["memory_remaining_bytes"]
                return self._convergence.has_stalled(time.monotonic(), remaining)
        return False

    def _failure(self) -> Reason:
        request = self._request
        words = wait_for(lambda: self._compute.failure(self._id, request), CAUSE_PATIENCE_S)
        details = {"words": words or "the migration failed", "request": request}
        if self._was_scheduled():
            return Outcome.MOVE_FAILED(source=self._source, **details)
        return Outcome.MOVE_UNSCHEDULED(**details)

    def _stop(self) -> bool:
        """Abort the move unless it is over, and say whether it is over now."""

        def is_over() -> bool:
            return self._server()[TASK] != "migrating"

        def is_aborted() -> bool | None:
            return is_over() or (self._abort() and wait_for(is_over, ABORT_REPEAT_S))

        if self._source in self._compute.down_hosts():
            self._abort()
            return is_over()
        return bool(wait_for(is_aborted, ABORT_PATIENCE_S))

    def _abort(self) -> bool:
        """Whether Nova took the request."""
        with contextlib.suppress(Refused):
            if (record := self._record()) and record["status"] not in FAILED:
                self._compute.delete(f"{self._path}/migrations/{record['id']}")
                return True
        return False

    def _restore(self) -> Reason:
        """Take the server out of ERROR, if its guest provably runs where Nova has it."""
        patience_s = ERROR_PATIENCE_S if self._was_scheduled() else 0
        if not wait_for(lambda: self._server()[STATE] == "error", patience_s):
            return Outcome.SERVER_UNHARMED()
        with contextlib.suppress(Refused, Unavailable):  # A silent hypervisor proves nothing.
            # Unlike the power state, this is the hypervisor's own answer.
            runs = self._compute.get(f"{self._path}/diagnostics")["state"] == "running"
            server = self._server()
            # A reset would also wipe out any task that the owner has begun since.
            if runs and (server[HOST], server[STATE], server[TASK]) == (
                self._source,
                "error",
                None,
            ):
                self._compute.act(self._id, "os-resetState", {"state": "active"})
                return Outcome.SERVER_RESET()
        return Outcome.SERVER_IN_ERROR(host=self._server()[HOST])

    def _was_scheduled(self) -> bool:
        return bool((self._record() or {}).get("dest_compute"))

    def _server(self) -> Document:
        return self._compute.server(self._id)

    def _record(self) -> Document | None:
        records = self._compute.migrations(instance_uuid=self._id)
        return next((r for r in reversed(records) if r["uuid"] not in self._earlier), None)


def _ended(standing: Reason, cause: Reason) -> DsmError:
    return DsmError(Outcome.MOVE_ENDED(standing=standing, cause=cause))

"""Sees one live migration through, and leaves its server sound if it fails."""

import contextlib
import time

from dsm.core.errors import Unavailable
from dsm.core.load.convergence import Convergence
from dsm.core.reasons import Outcome, Reason
from dsm.openstack.api import Refused
from dsm.openstack.migrations import COMPLETED, FAILED
from dsm.openstack.servers import HOST, STATE, TASK
from dsm_watcher.actions.base import through_outage, wait_for
from dsm_watcher.actions.migration import Migration, ended
from dsm_watcher.options import CONF

# Nova refuses an abort at some stages of a move, and loses one between two of them.
ABORT_REPEAT_S, ABORT_TIMEOUT_S = 20, 120
# Nova 33 and 34 roll a move back, show the server as active, and only then put it in ERROR.
ERROR_TIMEOUT_S = 15


class LiveMigration(Migration):
    def _run(self) -> None:
        self._convergence = Convergence(CONF.dsm.migration_progress_interval)
        self._was_paused = self._server()[STATE] == "paused"
        self._start("os-migrateLive", block_migration="auto")
        cause = wait_for(self._ending, CONF.dsm.migration_timeout) or Outcome.MOVE_TIMED_OUT()
        if not isinstance(cause, Reason):
            return
        try:
            standing = through_outage(self._settle)
        except Unavailable:
            standing = Outcome.SERVER_UNSETTLED()
        if standing:
            raise ended(standing, cause)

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
        if lost := self._lost_host():
            return lost
        return status == "running" and self._has_stalled() and Outcome.MOVE_NOT_CONVERGING()

    def _has_stalled(self) -> bool:
        for progress in self._compute.get(f"{self._path}/migrations")["migrations"]:
            if progress["memory_total_bytes"]:  # Local disks are copied first.
                remaining = progress["memory_remaining_bytes"]
                return self._convergence.has_stalled(time.monotonic(), remaining)
        return False

    def _stop(self) -> bool:
        """Abort the move unless it is over, and say whether it is over now."""

        def is_over() -> bool:
            return self._server()[TASK] != "migrating"

        def is_aborted() -> bool | None:
            return is_over() or (self._abort() and wait_for(is_over, ABORT_REPEAT_S))

        if self._source in self._compute.down_hosts():
            self._abort()
            return is_over()
        return bool(wait_for(is_aborted, ABORT_TIMEOUT_S))

    def _abort(self) -> bool:
        """Whether Nova took the request."""
        with contextlib.suppress(Refused):
            if (record := self._record()) and record["status"] not in FAILED:
                self._compute.delete(f"{self._path}/migrations/{record['id']}")
                return True
        return False

    def _restore(self) -> Reason:
        """Take the server out of ERROR, if its guest provably runs where Nova has it."""
        timeout_s = ERROR_TIMEOUT_S if self._was_scheduled() else 0
        if not wait_for(lambda: self._server()[STATE] == "error", timeout_s):
            return Outcome.SERVER_UNHARMED()
        if self._was_paused:  # Nova asks the hypervisor only about a guest that runs.
            return Outcome.PAUSED_SERVER_IN_ERROR(host=self._server()[HOST])
        with contextlib.suppress(Refused, Unavailable):  # A silent hypervisor proves nothing.
            # Unlike the power state, this is the hypervisor's own answer.
            runs = self._compute.get(f"{self._path}/diagnostics")["state"] == "running"
            server = self._server()
            # A reset would also wipe out any task that the owner has begun since.
            is_idle = server[STATE] == "error" and not server[TASK]
            if runs and server[HOST] == self._source and is_idle:
                self._compute.act(self._id, "os-resetState", {"state": "active"})
                return Outcome.SERVER_RESET()
        return Outcome.SERVER_IN_ERROR(host=self._server()[HOST])

"""Moves a stopped server and confirms the move. The server stays stopped."""

import contextlib

from dsm.core.errors import DsmError
from dsm.core.reasons import Outcome, Reason, Rule
from dsm.openstack.api import Refused
from dsm.openstack.servers import HOST, STATE, TASK
from dsm_watcher.actions.base import through_outage, wait_for
from dsm_watcher.actions.migration import Migration, ended

TIMEOUT_S = 4 * 3600  # Nova may have a large disk to copy, and cannot abort that.
CONFIRM_TIMEOUT_S = 600


class ColdMigration(Migration):
    def _run(self) -> None:
        # Once more at the last moment, since Nova would reboot a server that has been started.
        if (state := self._server()[STATE]) != "stopped":
            raise DsmError(Outcome.SERVER_FIXED(why=Rule.WRONG_STATE(state=state)))
        self._start("migrate")
        self._await_rest(TIMEOUT_S)
        if self._server()[STATE] == "resized":
            # Nova's resize_confirm_window, or the server's owner, may give the verdict first.
            with contextlib.suppress(Refused):
                through_outage(lambda: self._compute.act(self._id, "confirmResize"))
            self._await_rest(CONFIRM_TIMEOUT_S, unless="resized")
        server = self._server()
        if server[STATE] == "error":
            raise ended(Outcome.STOPPED_SERVER_IN_ERROR(host=server[HOST]), self._failure())
        if server[HOST] != self._destination:
            raise ended(Outcome.SERVER_UNHARMED(), self._failure())

    def _await_rest(self, timeout_s: float, unless: str | None = None) -> None:
        def ending() -> Reason | bool | None:
            server = self._server()
            return not (server[TASK] or server[STATE] == unless) or self._lost_host()

        cause = wait_for(ending, timeout_s) or Outcome.COLD_MOVE_TIMED_OUT(seconds=timeout_s)
        if isinstance(cause, Reason):
            raise ended(Outcome.SERVER_UNSETTLED(), cause)

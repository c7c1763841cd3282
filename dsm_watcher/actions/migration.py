"""What a live and a cold migration have in common."""

import abc

from dsm.core.errors import DsmError, Unavailable
from dsm.core.reasons import Outcome, Reason
from dsm.openstack.api import Document, NotFound, Refused
from dsm.openstack.compute import Compute
from dsm_watcher.actions.base import through_outage, wait_for, why_failed

START_TIMEOUT_S = 30  # Nova's conductor records a move a moment after the API has taken it.


class Unscheduled(DsmError):
    """Nova's scheduler refused the destination. The server is as it was."""


class Migration(abc.ABC):
    def __init__(self, compute: Compute, server: str, source: str, destination: str) -> None:
        self._compute, self._id = compute, server
        self._source, self._destination = source, destination
        self._path = f"/servers/{server}"
        self._earlier = {record["uuid"] for record in compute.migrations(instance_uuid=server)}

    def run(self) -> None:
        """Raises a `DsmError` with the cause, and with how the server was left."""
        try:
            self._run()
        except NotFound:
            raise DsmError(Outcome.SERVER_DELETED()) from None

    @abc.abstractmethod
    def _run(self) -> None: ...

    def _start(self, action: str, **arguments: str) -> None:
        try:
            body = {"host": self._destination, **arguments}
            self._request = self._compute.act(self._id, action, body)
        except Refused as error:
            self._server()  # It may be gone.
            raise ended(Outcome.SERVER_UNHARMED(), Outcome.MOVE_REFUSED(words=str(error))) from None
        except Unavailable:
            # Only the answer may be lost. Nobody else would abort the move, or confirm it.
            if not (request := through_outage(lambda: wait_for(self._begun, START_TIMEOUT_S))):
                raise
            self._request = request

    def _begun(self) -> str | None:
        """The id of DSM's request, once Nova has recorded a move for it."""
        record = self._record()
        if not record or record["user_id"] != self._compute.session.get_user_id():
            return None
        actions = self._compute.get(f"{self._path}/os-instance-actions")["instanceActions"]
        moves = (one for one in actions if one["action"] in ("live-migration", "migrate"))
        return next((move["request_id"] for move in moves), None)  # The newest is first.

    def _lost_host(self) -> Reason | None:
        """Nova would show the move as running for ever, and so would Watcher its plan."""
        for host in self._compute.down_hosts() & {self._source, self._destination}:
            return Outcome.MOVE_LOST_HOST(host=host)
        return None

    def _failure(self) -> Reason:
        words = why_failed(self._compute, self._id, self._request) or "the migration failed"
        details = {"words": words, "request": self._request}
        if self._was_scheduled():
            return Outcome.MOVE_FAILED(source=self._source, **details)
        return Outcome.MOVE_UNSCHEDULED(**details)

    def _was_scheduled(self) -> bool:
        return bool((self._record() or {}).get("dest_compute"))

    def _server(self) -> Document:
        return self._compute.server(self._id)

    def _record(self) -> Document | None:
        records = self._compute.migrations(instance_uuid=self._id)
        return next((r for r in reversed(records) if r["uuid"] not in self._earlier), None)


def ended(standing: Reason, cause: Reason) -> DsmError:
    refused = cause.code == Outcome.MOVE_UNSCHEDULED.code and standing == Outcome.SERVER_UNHARMED()
    kind = Unscheduled if refused else DsmError
    return kind(Outcome.MOVE_ENDED(standing=standing, cause=cause))

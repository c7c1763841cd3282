"""Messages for the `status_message` of Watcher's audits and actions."""

from collections.abc import Sequence
from typing import Any

from oslo_log import log
from watcher import objects
from watcher.common import exception

from dsm.core.errors import DsmError
from dsm.core.model.activity import Pause
from dsm.core.reasons import Held
from dsm.openstack.actions import codes_in

LOG = log.getLogger(__name__)

# The column holds 255 characters, and Watcher puts up to 34 of its own before an action's.
MAX_LENGTH = 220


def shorten(text: str) -> str:
    """MySQL refuses a longer message, and with Watcher's tables any four-byte character."""
    text = "".join(c if ord(c) < 0x10000 else "?" for c in " ".join(text.split()))
    return text if len(text) <= MAX_LENGTH else text[: MAX_LENGTH - 3] + "..."


def describe(error: Exception) -> str:
    if isinstance(error, DsmError | exception.WatcherException):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error}"


def of_action(error: Exception) -> str:
    return shorten(explain(error))


def explain(error: Exception) -> str:
    """`[code code] words` if the error holds a reason, since an action can store nothing else."""
    tags = " ".join(dict.fromkeys(codes_in(error.args)))
    return f"[{tags}] {error}" if tags else describe(error)


def of_pauses(pauses: Sequence[Pause]) -> str | None:
    """For an audit. The whole cloud's comes first, since the message may be cut."""
    words = [str(pause.reason) for pause in sorted(pauses, key=lambda one: one.aggregate or "")]
    return f"[{Held.PAUSED.code}] {' | '.join(words)}" if words else None


def tell(context: Any, audit: Any, message: str | None) -> None:
    """Set or clear an audit's message, on a fresh copy: a continuous audit's own is stale."""
    stored = objects.Audit.get_by_uuid(context, audit.uuid, eager=True)
    message = shorten(message) if message else None
    if stored.status_message != message:
        stored.status_message = message
        stored.save()


def give_up(context: Any, audit: Any, error: Exception, lasting: bool = False) -> Exception:
    """Put the cause of a failed run on its audit, and return the exception to raise.

    Watcher ends an audit for good at any exception but `AuditCancelled`, which ends one run.
    """
    retry = audit.audit_type == objects.audit.AuditType.CONTINUOUS.value and not lasting
    message = f"Nothing planned, will try again: {describe(error)}" if retry else describe(error)
    LOG.warning("Audit %s: %s", audit.uuid, message, exc_info=not isinstance(error, DsmError))
    try:
        tell(context, audit, message)
    except Exception:
        LOG.exception("Audit %s: its status message was not stored.", audit.uuid)
    return (exception.AuditCancelled if retry else exception.WatcherException)(message)

"""The limits as they stand when a step's turn comes, and the pause after failed moves."""

import contextlib
from datetime import datetime, timezone
from typing import Any

from msgspec.structs import replace
from oslo_log import log
from watcher import objects
from watcher.common import context

from dsm.core import limits
from dsm.core.model.records import Settings
from dsm.core.reasons import Held, Reason
from dsm.openstack import pause
from dsm.openstack.actions import activity_of, moves_made
from dsm.openstack.api import NotFound
from dsm.openstack.compute import Compute
from dsm.openstack.options import decision_settings
from dsm.openstack.servers import HOST
from dsm_watcher import history
from dsm_watcher.options import CONF

LOG = log.getLogger(__name__)
AuditState = objects.audit.State


def why_held(compute: Compute, action_type: str, step: dict[str, Any]) -> Reason | None:
    """`step` is the action's input."""
    now, aggregates = datetime.now(timezone.utc), compute.aggregates()
    activity = activity_of(action_type, step, now)
    if activity.server:
        with contextlib.suppress(NotFound):  # The action will say so.
            server = compute.server(activity.server)
            host = activity.host or server[HOST]
            activity = replace(activity, host=host, project=server["tenant_id"])
    hosts = filter(None, (activity.host, activity.destination))
    names = {host: [a["name"] for a in aggregates if host in a["hosts"]] for host in hosts}
    # Pending steps have no claim, or two plans could each wait for the other.
    others = history.underway(history.State.ONGOING)
    if activity.destination:
        others += moves_made(history.recent_actions(now, limits.HOUR))
    settings = decision_settings(CONF.dsm, Settings(moves_per_hour=step.get("moves_per_hour")))
    judge = limits.Limits(now, settings, pause.pauses_of(aggregates), others, names, shares={})
    return judge.why_held(activity) or _why_stopped(step.get("audit"))


def pause_if_moves_keep_failing(compute: Compute) -> None:
    most = CONF.dsm.failures_before_pause
    moves = moves_made(history.recent_actions(datetime.now(timezone.utc)))
    failures = limits.failures_in_a_row(moves)
    if not 0 < most <= len(failures):
        return
    shares = limits.project_shares(server["tenant_id"] for server in compute.servers())
    why = limits.why_to_pause(failures, most, shares)
    if why and all(one.aggregate for one in pause.read_pauses(compute)):
        LOG.error("%s", pause.set_pause(compute, pause.SELF, str(why)).reason)


def _why_stopped(uuid: str | None) -> Reason | None:
    if uuid is None:
        return None
    audit = objects.Audit.get_by_uuid(context.make_context(show_deleted=True), uuid)
    # The last plan of a cancelled audit that only advised can still be started by hand.
    has_ended = audit.auto_trigger and audit.state in (AuditState.CANCELLED, AuditState.DELETED)
    if has_ended or audit.state == AuditState.SUSPENDED:
        return Held.AUDIT_STOPPED(state=audit.state.lower())
    return None

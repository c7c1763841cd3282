"""A resize that is confirmed once the server runs again, and reverted otherwise."""

import contextlib
import time
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np

from dsm.core.errors import DsmError
from dsm.core.model.records import Server
from dsm.core.reasons import Fixed, Outcome, Reason, Rule, Sizing
from dsm.core.strategies.rightsize.flavors import can_replace
from dsm.openstack.api import Document, NotFound, parse_time
from dsm.openstack.flavors import flavor_of, read_flavor
from dsm.openstack.inventory import read_server
from dsm.openstack.servers import HOST, STATE, TASK, is_running
from dsm_watcher.actions.base import Action, Input, Skip, wait_for, why_failed
from dsm_watcher.options import CONF
from dsm_watcher.verdict import OPT_IN, awaits_verdict, has_opted_in, recent_use, why_unconfirmed

COOLDOWN = timedelta(days=7)
TIMEOUT_S = 4 * 3600  # Nova may have a large disk to copy, and a resize cannot be aborted.
LONGEST_SILENCE = timedelta(minutes=10)  # A host that is copying one may miss a few heartbeats.

# Of the reasons not to confirm, those that may pass, and those for which the resize is reverted.
PASSING = {Sizing.RESIZED_GUEST_SILENT.code, Sizing.RESIZED_GUEST_UNMEASURED.code}
REVERTED = {
    code.code
    for code in (Sizing.RESIZED_OUT_OF_PLACE, Fixed.GUEST_NOT_RUNNING, Sizing.RESIZED_GUEST_SILENT)
}


class ResizeInput(Input, kw_only=True, frozen=True):
    server: str
    vcpus: float
    memory_mb: float
    flavor: str | None = None  # None if Nova has resized the server, and awaits a confirmation.
    previous_flavor: str | None = None  # Its name.
    peers: list[str] = []  # The members of its groups that should be running.
    scope: list[dict[str, Any]] = []  # The audit's.


class Resize(Action):
    """Resizes a server that has opted in, and reverts unless it runs again."""

    INPUT = ResizeInput
    step: ResizeInput

    def check(self) -> None:
        try:
            server = self._server()
        except NotFound:
            raise Skip(Outcome.SERVER_DELETED()) from None
        if self.step.flavor is None:
            if why := why_unconfirmed(server, self.step.scope):
                raise Skip(Sizing.NOT_CONFIRMED(why=why))
            return
        if not has_opted_in(server):
            raise Skip(Sizing.ONLY_RECOMMENDED(key=OPT_IN))
        record = read_server(self.cloud, server)
        if why := record.why_kept or _why_not_serving(server):
            raise Skip(Sizing.NOT_RESIZABLE_NOW(why=why))
        self._check_flavor(server, record, self.step.flavor)
        self._check_cooldown(server)
        self._check_recent_memory(server)
        self._check_peers()

    def run(self) -> None:
        try:
            if self.step.flavor is None:
                self._confirm()
            else:
                self._resize()
        except NotFound:
            raise DsmError(Outcome.SERVER_DELETED()) from None

    def _confirm(self) -> None:
        """It is too late to revert, which would lose what the guest has written since."""
        time.sleep(CONF.dsm.resize_settle_time)  # Nova may only just have finished.
        self.check()
        self.cloud.compute.act(self.step.server, "confirmResize")
        if why := _why_not_serving(self._at_rest(unless=awaits_verdict)):
            raise DsmError(Sizing.CONFIRMED_NOT_SERVING(why=why))

    def _resize(self) -> None:
        step, compute = self.step, self.cloud.compute
        request = compute.act(step.server, "resize", {"flavorRef": step.flavor})
        server, why = self._watch()
        if awaits_verdict(server):
            if why and why.code not in REVERTED:
                raise DsmError(Sizing.NOT_CONFIRMED(why=why))
            compute.act(step.server, "revertResize" if why else "confirmResize")
            server = self._at_rest(unless=awaits_verdict)
            if why:
                raise DsmError(Sizing.RESIZE_REVERTED(why=why, state=server["status"]))
        # Nova's resize_confirm_window, or the server's owner, may have given the verdict.
        if flavor_of(server).name == step.previous_flavor or server[STATE] == "error":
            words = why_failed(compute, step.server, request) or "nothing."
            raise DsmError(
                Sizing.RESIZE_REFUSED(state=server["status"], words=words, request=request)
            )
        if not is_running(server):
            raise DsmError(Sizing.CONFIRMED_NOT_SERVING(why=Fixed.GUEST_NOT_RUNNING()))

    def _watch(self) -> tuple[Document, Reason | None]:
        """The server once its resize can be judged, and why that may not be confirmed."""
        # Nova clears the task when it gives up, too, so a refusal shows at the next look.
        server = self._at_rest()
        why = why_unconfirmed(server, self.step.scope)
        if not awaits_verdict(server) or (why and why.code == Sizing.RESIZED_OUT_OF_PLACE.code):
            return server, why
        # Nova reports the guest as running until it hears otherwise from the hypervisor.
        for pause_s in (CONF.dsm.resize_settle_time, *[CONF.dsm.resize_report_time] * 2):
            time.sleep(pause_s)
            server = self._at_rest()
            why = why_unconfirmed(server, self.step.scope)
            if not (why and why.code in PASSING):
                break
        return server, why

    def _check_flavor(self, server: Document, record: Server, flavor_id: str) -> None:
        """Nova would let an administrator choose any project's flavor."""
        step, current = self.step, flavor_of(server)
        if current.name != step.previous_flavor:
            raise Skip(Sizing.RESIZED_SINCE_AUDIT(flavor=current.name))
        try:
            flavor = read_flavor(self.cloud.compute, flavor_id)
        except NotFound:
            raise Skip(Sizing.FLAVOR_CHANGED(flavor=flavor_id)) from None
        as_planned = (flavor.vcpus, flavor.memory_mb) == (step.vcpus, step.memory_mb)
        if not (as_planned and can_replace(flavor, current, record)):
            raise Skip(Sizing.FLAVOR_CHANGED(flavor=flavor.name))

    def _check_cooldown(self, server: Document) -> None:
        """A new size gets a week to prove itself, and a reverted one is not tried at each audit."""
        step, current = self.step, flavor_of(server)
        grows = step.vcpus > current.vcpus or step.memory_mb > current.memory_mb
        for resize in self.cloud.compute.migrations(
            datetime.now(timezone.utc) - COOLDOWN,
            instance_uuid=step.server,
            migration_type="resize",
        ):
            status = resize["status"]
            if status == "reverted" or (status == "confirmed" and not grows):
                until = parse_time(resize["updated_at"]) + COOLDOWN
                raise Skip(Sizing.RESIZE_COOLDOWN(status=status, until=str(until.date())))

    def _check_recent_memory(self, server: Document) -> None:
        """A plan can be started long after its audit."""
        step, current = self.step, flavor_of(server)
        if step.memory_mb >= current.memory_mb:
            return
        used = recent_use(server, datetime.now(timezone.utc)).memory
        if np.isnan(used).all():
            raise Skip(Sizing.MEMORY_UNMEASURED())
        if (peak := np.nanmax(used)) > step.memory_mb:
            raise Skip(Sizing.MEMORY_OUTGROWN(peak_mb=float(peak)))

    def _check_peers(self) -> None:
        for peer in self.step.peers:
            with contextlib.suppress(NotFound):
                if why := _why_not_serving(self.cloud.compute.server(peer)):
                    raise Skip(Sizing.PEER_NOT_SERVING(peer=peer, why=why))

    def _server(self) -> Document:
        return self.cloud.compute.server(self.step.server)

    def _at_rest(self, unless: Callable[[Document], bool] = lambda _: False) -> Document:
        def resting() -> Document | None:
            server = self._server()
            service = self.cloud.compute.service(server[HOST])
            if _is_lost(service):  # Its task would never end, and a plan blocks all audits.
                raise DsmError(Sizing.RESIZE_LOST_HOST(host=server[HOST]))
            return None if server[TASK] or unless(server) or service["state"] != "up" else server

        if server := wait_for(resting, TIMEOUT_S):
            return server
        raise DsmError(Sizing.RESIZE_TIMED_OUT(hours=TIMEOUT_S // 3600))


def _is_lost(service: Document) -> bool:
    return service["forced_down"] or (
        service["state"] != "up"
        and datetime.now(timezone.utc) - parse_time(service["updated_at"]) > LONGEST_SILENCE
    )


def _why_not_serving(server: Document) -> Reason | None:
    if server[STATE] != "active" or server[TASK]:
        return Rule.WRONG_STATE(state=server[TASK] or server["status"])
    return None if is_running(server) else Fixed.GUEST_NOT_RUNNING()

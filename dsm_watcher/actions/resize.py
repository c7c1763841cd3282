"""A resize that is confirmed once the server runs again, and reverted otherwise."""

import contextlib
import time
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

import numpy as np

from dsm.core.errors import DsmError
from dsm.core.model.records import Server
from dsm.core.strategies.rightsize.flavors import can_replace
from dsm.openstack.api import Document, NotFound, parse_time
from dsm.openstack.flavors import flavor_of, has_persistent_memory, read_flavor
from dsm.openstack.servers import HOST, STATE, TASK, is_running, why_untouchable
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.actions.base import Action, Input, Skip, wait_for
from dsm_watcher.options import CONF
from dsm_watcher.verdict import OPT_IN, awaits_verdict, has_opted_in, why_unconfirmed

REST = timedelta(days=7)
RECENT_SAMPLES = 12
TIMEOUT_S = 4 * 3600  # Nova may have a large disk to copy, and a resize cannot be aborted.
LONGEST_SILENCE = timedelta(minutes=10)  # A host that is copying one may miss a few heartbeats.


class ResizeInput(Input, kw_only=True, frozen=True):
    server: str
    vcpus: float
    memory_mb: float
    flavor: str | None = None  # None if Nova has resized the server, and awaits a confirmation.
    previous_flavor: str | None = None  # Its name.
    peers: list[str] = []  # The members of its groups and services that should be running.


class Resize(Action):
    """Resizes a server that has opted in, and reverts unless it runs again."""

    INPUT = ResizeInput
    step: ResizeInput

    def check(self) -> None:
        try:
            server = self._server()
        except NotFound:
            raise Skip("The server has been deleted.") from None
        if self.step.flavor is None:
            if why := why_unconfirmed(self.cloud.compute, server):
                raise Skip(f"The resize is not confirmed: {why}.")
            return
        if not has_opted_in(server):
            raise Skip(f"Only a recommendation: the server's metadata lacks {OPT_IN}=true.")
        if why := why_untouchable(server) or _why_not_serving(server):
            raise Skip(f"The server cannot be resized now: {why}.")
        if has_persistent_memory(server):
            raise Skip("Only a recommendation: a resize would wipe the server's persistent memory.")
        self._check_flavor(server, self.step.flavor)
        self._check_rest(server)
        self._check_recent_memory(server)
        self._check_peers()

    def check_reliance(self) -> None:
        """Members only take turns: one that has not opted in must not hold up the others."""

    def run(self) -> None:
        try:
            if self.step.flavor is None:
                self._confirm()
            else:
                self._resize()
        except NotFound:
            raise DsmError("The server was deleted while it was being resized.") from None

    def _confirm(self) -> None:
        time.sleep(CONF.dsm.resize_settle_time)  # Nova may only just have finished.
        self.check()
        self.cloud.compute.act(self.step.server, "confirmResize")
        if why := _why_not_serving(self._at_rest(unless=awaits_verdict)):
            raise DsmError(f"The resize is confirmed, but {why}.")

    def _resize(self) -> None:
        step, compute = self.step, self.cloud.compute
        request = compute.act(step.server, "resize", {"flavorRef": step.flavor})
        # Nova clears the task when it gives up, too, so a refusal shows at the next look.
        server = self._at_rest()
        if awaits_verdict(server):
            # Nova reports the guest as running until it hears otherwise from the hypervisor.
            time.sleep(CONF.dsm.resize_settle_time)
            server = self._at_rest()
        if awaits_verdict(server):
            runs = is_running(server)
            compute.act(step.server, "confirmResize" if runs else "revertResize")
            server = self._at_rest(unless=awaits_verdict)
            if not runs:
                raise DsmError(f"Reverted: it did not run at its new size. {_standing(server)}")
        # Nova's resize_confirm_window, or the server's owner, may have given the verdict.
        if flavor_of(server).name == step.previous_flavor or server[STATE] == "error":
            words = self.failure(step.server, request)
            cause = f"Nova says: {words}" if words else "Nova gives no cause."
            raise DsmError(f"Not resized. {_standing(server)} {cause} ({request})")
        if not is_running(server):
            raise DsmError(f"The resize is confirmed, and cannot be reverted. {_standing(server)}")

    def _check_flavor(self, server: Document, flavor_id: str) -> None:
        """Nova would let an administrator choose any project's flavor."""
        step, current = self.step, flavor_of(server)
        if current.name != step.previous_flavor:
            raise Skip(f"The server has been resized to {current.name} since the audit.")
        try:
            flavor = read_flavor(self.cloud.compute, flavor_id)
        except NotFound:
            raise Skip(f"Flavor {flavor_id} has been deleted.") from None
        as_planned = (flavor.vcpus, flavor.memory_mb) == (step.vcpus, step.memory_mb)
        if not (as_planned and can_replace(flavor, current, server["tenant_id"])):
            raise Skip(f"Flavor {flavor.name}, or who may use it, has changed since the audit.")

    def _check_rest(self, server: Document) -> None:
        """A new size gets a week to prove itself, and a reverted one is not tried at each audit."""
        step, current = self.step, flavor_of(server)
        grows = step.vcpus > current.vcpus or step.memory_mb > current.memory_mb
        for resize in self.cloud.compute.migrations(
            datetime.now(timezone.utc) - REST, instance_uuid=step.server, migration_type="resize"
        ):
            status = resize["status"]
            if status == "reverted" or (status == "confirmed" and not grows):
                until = parse_time(resize["updated_at"]) + REST
                raise Skip(f"Its last resize was {status}, so it rests until {until:%Y-%m-%d}.")

    def _check_recent_memory(self, server: Document) -> None:
        """A plan can be started long after its audit."""
        step, current = self.step, flavor_of(server)
        if step.memory_mb >= current.memory_mb:
            return
        record = Server(id=step.server, host=None, vcpus=current.vcpus, memory_mb=current.memory_mb)
        window = Window(datetime.now(timezone.utc), CONF.dsm.sample_interval, RECENT_SAMPLES)
        used = connection.telemetry().server_use([record], window).memory
        if np.isnan(used).all():
            raise Skip("Its memory use is no longer measured.")
        if (peak := np.nanmax(used)) > step.memory_mb:
            raise Skip(f"It has just used {peak:,.0f} MB, more than the new flavor has.")

    def _check_peers(self) -> None:
        for peer in self.step.peers:
            with contextlib.suppress(NotFound):
                if why := _why_not_serving(self.cloud.compute.server(peer)):
                    raise Skip(f"It waits for {peer}, of the same group or service: {why}.")

    def _server(self) -> Document:
        return self.cloud.compute.server(self.step.server)

    def _at_rest(self, unless: Callable[[Document], bool] = lambda _: False) -> Document:
        def resting() -> Document | None:
            server = self._server()
            service = self.cloud.compute.service(server[HOST])
            if _is_lost(service):  # Its task would never end, and a plan blocks all audits.
                raise DsmError(f"{server[HOST]} went down during the resize: check the server.")
            return None if server[TASK] or unless(server) or service["state"] != "up" else server

        if server := wait_for(resting, TIMEOUT_S):
            return server
        raise DsmError(f"Not finished after {TIMEOUT_S // 3600} h: check the server.")


def _is_lost(service: Document) -> bool:
    return service["forced_down"] or (
        service["state"] != "up"
        and datetime.now(timezone.utc) - parse_time(service["updated_at"]) > LONGEST_SILENCE
    )


def _why_not_serving(server: Document) -> str | None:
    if server[STATE] != "active" or server[TASK]:
        return f"it is {server[TASK] or server['status']}"
    return None if is_running(server) else "its guest is not running"


def _standing(server: Document) -> str:
    guest = "running" if is_running(server) else "not running"
    return f"It is {server['status']} and {guest}, as {flavor_of(server).name}."

"""Run the operator's command on drained hosts, and put them back."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Collection
from datetime import datetime, timezone
from typing import Any

from dsm.cli import output
from dsm.core.errors import DsmError
from dsm.core.reasons import Switch
from dsm.openstack import returning
from dsm.openstack.api import Document
from dsm.openstack.cloud import Cloud
from dsm.openstack.nodes import Node
from dsm.openstack.parking import Parking, drained_reason, is_drained
from dsm.openstack.patch_marks import PatchMarks, Stage
from dsm.openstack.waiting import wait_for


class Patching:
    def __init__(
        self, cloud: Cloud, settings: Any, command: list[str], settle_s: float, timeout_s: float
    ) -> None:
        self.cloud, self.marks = cloud, PatchMarks(cloud.placement, command)
        self._settings, self._command = settings, command
        self._settle_s, self._timeout_s = settle_s, timeout_s

    def parking(self, node: Node) -> Parking | None:
        return Parking.of_node(node, self._settings)

    def is_held(self, service: Document) -> bool:
        """Of a host in a wave. Masakari takes one that reboots for failed."""
        by_masakari = service["disabled_reason"] == self._settings.host_failure_reason
        return is_drained(service) or by_masakari

    def run_commands(self, nodes: Collection[Node]) -> None:
        """Each in a process that outlives this one, so that how it ended is always marked."""
        context = multiprocessing.get_context("fork")
        runners = [context.Process(target=self._run_detached, args=[node]) for node in nodes]
        for runner in runners:
            runner.start()
        for runner in runners:
            runner.join()

    def put_back(self, nodes: Collection[Node]) -> list[str]:
        """Returns why any of them could not be."""
        compute, failures = self.cloud.compute, []
        if nodes and self._settle_s:
            output.print_line(f"Waiting {self._settle_s:g} s, and then for each host to report.")
            time.sleep(self._settle_s)
        settled = compute.all_services().shown
        for node in nodes:
            try:
                self._put_back(node, settled[node.service["host"]])
            except DsmError as error:
                failures.append(str(error))
        return failures

    def _put_back(self, node: Node, settled: Document) -> None:
        compute, host = self.cloud.compute, settled["host"]

        def returned() -> Document | None:
            now = compute.service(host)
            is_stale = self._settle_s and not returning.has_reported(now, settled)
            return now if now["state"] == "up" and not is_stale else None

        if not (service := wait_for(returned, self._timeout_s)):
            raise DsmError(Switch.NOT_BACK(host=host, seconds=self._timeout_s))
        if self.is_held(service) and not is_drained(service):
            compute.disable(service, drained_reason(datetime.now(timezone.utc)))
        returning.undrain(self.cloud, node, self._timeout_s)
        self.marks.set(node, Stage.DONE)
        output.print_line(f"{host} is patched and in service.")

    def _run_detached(self, node: Node) -> None:
        os.setsid()  # Neither Ctrl-C nor a lost terminal may cut a patch short.
        self.cloud.compute.session.session.close()  # The connections are the parent's.
        host = node.service["host"]
        try:
            output.print_line(f"{host}: running the command.")
            self.marks.set(node, Stage.RUNNING)
            try:
                status: object = subprocess.call([*self._command, host], stdin=subprocess.DEVNULL)
            except OSError as error:
                status = error.strerror
            self._mark_through_outage(node, Stage.FAILED if status else Stage.PATCHED)
            output.print_line(f"{host}: the command ended with status {status}.")
        except DsmError as error:
            sys.exit(f"{host}: {error}")

    def _mark_through_outage(self, node: Node, stage: Stage) -> None:
        """The patch may concern Placement too."""

        def mark() -> bool:
            self.marks.set(node, stage)
            return True

        wait_for(mark, self._timeout_s)

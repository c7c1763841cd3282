"""The waves of a rolling patch. Each goes by the hosts' marks alone, so any can be the first."""

import contextlib
import fcntl
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import click

from dsm.cli import output
from dsm.cli.maintenance.evacuation import Evacuation
from dsm.cli.maintenance.patching import Patching
from dsm.cli.maintenance.plans import ActionPlan
from dsm.core.errors import DsmError
from dsm.core.reasons import Outcome, Rule
from dsm.core.wording import some
from dsm.openstack.cloud import Cloud
from dsm.openstack.nodes import Node, read_nodes
from dsm.openstack.patch_marks import Stage, keys_of_marks
from dsm.openstack.returning import taken_over
from dsm.reading import blaming

# After so long, the same command may well stand for a newer patch.
RESUMED_WITHIN = timedelta(days=1)


class RollingPatch:
    def __init__(
        self, patching: Patching, evacuation: Evacuation, hosts: list[str], limits: dict[str, Any]
    ) -> None:
        self._patching, self._evacuation, self._marks = patching, evacuation, patching.marks
        self._hosts, self._limits = hosts, limits
        self._read()

    def leave_out_others(self) -> dict[str, str]:
        """Hosts that were out of service before, which are not this run's to put back."""
        left_out = {}
        for host, node in self._at(None).items():
            service, parking = node.service, self._patching.parking(node)
            if service["status"] != "enabled" and not parking:
                left_out[host] = f"{Rule.DISABLED()} ({service['disabled_reason'] or 'no reason'})"
            elif service["state"] != "up" and not (parking and parking.powered_off):
                left_out[host] = str(Rule.DOWN())
        self._hosts = [host for host in self._hosts if host not in left_out]
        return left_out

    def rehearse(self, resume: bool | None) -> tuple[list[list[str]], dict[str, str]]:
        """The waves that are still to come, and why any host is in none."""
        self._evacuation.check_not_paused([self._nodes[host] for host in self._hosts])
        done = {} if resume is False else self._at(Stage.DONE, Stage.FINISHED)
        if not (waiting := [host for host in self._hosts if host not in done]):
            return [], {}
        plan = self._evacuation.plan(waiting, waves=len(waiting), **self._limits)
        plan.discard()
        waves = _waves(plan)
        return waves, _why_blocked(plan, sorted(set(waiting).difference(*waves)))

    def run(self, resume: bool | None, assume: str | None) -> None:
        with _alone(self._marks.key):
            self._evacuation.follow_running_plans()
            self._take_up(resume, assume)
            while not self._at(Stage.FINISHED) and len(self._at(Stage.DONE)) < len(self._hosts):
                self._drain_wave()
                self._patch_wave()
            self._marks.finish([self._nodes[host] for host in self._hosts])
        output.print_line(f"Patched: {some(self._hosts) or 'no host'}.")

    def _take_up(self, resume: bool | None, assume: str | None) -> None:
        """Deal with what an earlier run has left."""
        self._read()
        marks = [mark for host in self._hosts if (mark := self._marks.of(self._nodes[host]))]
        if not marks:
            return
        last, done = max(mark.since for mark in marks), self._at(Stage.DONE, Stage.FINISHED)
        earlier = f"A run of this command stopped at {last:%F %R} UTC, with {len(done)} hosts done."
        if resume is None and datetime.now(timezone.utc) - last > RESUMED_WITHIN:
            raise DsmError(f"{earlier} Give --resume or --start-over.")
        output.print_line(earlier)
        if resume is False:
            for node in self._at(*Stage).values():
                is_held = self._patching.is_held(node.service)
                self._marks.set(node, Stage.DRAINING if is_held else None)
        elif assume:
            for node in self._at(Stage.RUNNING, Stage.FAILED).values():
                self._marks.set(node, Stage.PATCHED if assume == "patched" else Stage.FAILED)
        elif unknown := self._at(Stage.RUNNING):
            raise DsmError(
                f"The command for {some(list(unknown))} was killed, or runs from another machine. "
                "Find out how far it got, then give --assume patched or --assume unpatched."
            )
        self._read()

    def _drain_wave(self) -> None:
        """The wave that was begun, or else a new one."""
        done, plan = list(self._at(Stage.DONE)), None
        wave = self._unpatched_wave()
        if not (wave or self._at(Stage.PATCHED)):
            for host, why in self.leave_out_others().items():
                raise DsmError(f"{host} has left service: {why}. Run again to go on without it.")
            waiting = self._at(None, Stage.DRAINING, Stage.FAILED)
            self._evacuation.check_not_paused(waiting.values())
            plan = self._evacuation.plan(list(waiting), waves=1, **self._limits)
            if not (waves := _waves(plan)):
                lines = (f"{h}: {why}" for h, why in _why_blocked(plan, list(waiting)).items())
                raise DsmError("\n".join(["No host that is left can be taken out.", *lines]))
            wave = {host: waiting[host] for host in waves[0]}
            for node in wave.values():  # First, so that no host is drained for no known cause.
                self._marks.set(node, Stage.DRAINING)
        if wave:
            output.print_line(f"Wave of {', '.join(wave)} ({len(done)}/{len(self._hosts)} done)")
            # Hosts that no later wave empties.
            final = sorted(self._nodes.keys() - set(self._hosts) | set(done))
            self._evacuation.run(wave, plan, prefer=final)
            self._evacuation.check_not_paused(wave.values())
            self._read()

    def _patch_wave(self) -> None:
        wave = self._unpatched_wave()
        self._patching.run_commands(wave.values())
        self._read()
        patched = self._at(Stage.PATCHED)
        failures = [f"The command failed for {host}." for host in wave if host not in patched]
        failures += self._patching.put_back(patched.values())
        if failures:
            advice = "Such hosts stay drained. Run the same command again to carry on."
            raise DsmError("\n".join([*failures, advice]))
        self._read()

    def _unpatched_wave(self) -> dict[str, Node]:
        begun = self._at(Stage.DRAINING, Stage.FAILED)
        for node in begun.values():
            service = node.service
            is_free = service["status"] == "enabled" or self._patching.parking(node)
            if not (is_free or self._patching.is_held(service)):
                raise taken_over(service)
        return {h: node for h, node in begun.items() if self._patching.is_held(node.service)}

    def _read(self) -> None:
        self._nodes = read_nodes(self._patching.cloud)
        if missing := sorted(set(self._hosts) - self._nodes.keys()):
            raise DsmError(Outcome.HOST_UNLISTED(host=some(missing)))

    def _at(self, *stages: Stage | None) -> dict[str, Node]:
        marks = {host: self._marks.of(self._nodes[host]) for host in self._hosts}
        return {h: self._nodes[h] for h, mark in marks.items() if (mark and mark.stage) in stages}


def abandon(cloud: Cloud, hosts: list[str]) -> list[str]:
    """Remove every command's marks, and return the hosts that had any."""
    nodes = read_nodes(cloud, hosts).values()
    with contextlib.ExitStack() as locks:
        for key in {key for node in nodes for key in keys_of_marks(node).values()}:
            locks.enter_context(_alone(key))
        # Read again, since a command that was waited for has recorded how it ended.
        marked = {h: node for h, node in read_nodes(cloud, hosts).items() if keys_of_marks(node)}
        for node in marked.values():
            cloud.placement.change_traits(node.hypervisor["id"], (), keys_of_marks(node))
    return list(marked)


@contextlib.contextmanager
def _alone(key: str) -> Iterator[None]:
    """On this machine. A forked process inherits the second kind of lock, but not the first."""
    folder = Path(click.get_app_dir("dsm"))
    with contextlib.ExitStack() as files:
        with blaming(folder):
            folder.mkdir(parents=True, exist_ok=True)
            paths = (folder / f"{name}-{key}.lock" for name in ("run", "commands"))
            run, commands = (files.enter_context(path.open("w")) for path in paths)
        try:
            fcntl.lockf(run, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise DsmError("Another `dsm maintain` is running this command.") from None
        try:
            fcntl.flock(commands, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            output.print_line("Waiting for the commands of an earlier run to end.")
            fcntl.flock(commands, fcntl.LOCK_EX)
        yield


def _waves(plan: ActionPlan) -> list[list[str]]:
    return [wave for step in plan.steps for wave in step["input_parameters"].get("waves", ())]


def _why_blocked(plan: ActionPlan, hosts: list[str]) -> dict[str, str]:
    """A host's last note wins, and the audit adds these last."""
    notes = {note["subject"]: note["text"] for note in plan.notes}
    return {host: notes.get(host, "It cannot go now.") for host in hosts}

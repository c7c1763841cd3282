"""What DSM did and why, with the load that was measured before and after each move."""

import collections
import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from dsm.core.figures import HotThresholds
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import last_columns
from dsm.openstack.actions import Action
from dsm.report.wording import Table, count
from dsm.telemetry.base import Window

SAMPLES = 3  # On each side of a plan.
METHOD = (
    "Load is the mean of up to three samples before a plan's first move and after its last, and "
    "so includes whatever else changed then. Sizes are the plans' estimates."
)

Verdict = Literal["relieved", "source_hot", "destination_hot", "none_hot", "unmeasured"]
_VERDICTS: dict[Verdict, str] = {
    "relieved": "relieved its host",
    "none_hot": "left no host hot",
    "source_hot": "left its host hot",
    "destination_hot": "left its destination hot",
    "unmeasured": "not measured",
}


class Load(msgspec.Struct, frozen=True):
    """Shares of a host. NaN, which is null in JSON, if not measured."""

    cpu: float = math.nan
    memory: float = math.nan

    def exceeds(self, limits: HotThresholds) -> bool:
        return self.cpu > limits.cpu or self.memory > limits.memory

    def __str__(self) -> str:
        return "/".join("?" if math.isnan(x) else f"{x:.0%}" for x in (self.cpu, self.memory))


class Effect(msgspec.Struct):
    """Of a whole plan on the two hosts of one move, since a plan's moves overlap."""

    source_before: Load
    source_after: Load
    destination_before: Load
    destination_after: Load
    destination_forecast: Load
    verdict: Verdict


class Entry(msgspec.Struct, kw_only=True):
    time: datetime
    plan: str | None
    action: str
    subject: str
    server: str | None
    source: str | None  # Or the one host of any other step.
    destination: str | None
    reason: str
    outcome: str
    code: str
    message: str
    copied_mb: float
    effect: Effect | None


class _Run(NamedTuple):
    """The moves that one plan made."""

    start: datetime
    end: datetime
    forecasts: dict[str, Load]  # By destination.


def hosts_of(action: Action) -> set[str]:
    step = action.input_parameters
    return {step[key] for key in ("host", "source", "destination") if key in step}


def concerns(action: Action, server: str | None, host: str | None) -> bool:
    step = action.input_parameters
    names = (step["server"], step.get("resource_name")) if "server" in step else ()
    return (server is None or server in names) and (host is None or host in hosts_of(action))


def moves(actions: Sequence[Action]) -> list[Action]:
    return [one for one in actions if one.kind == "migrate" and one.state == "SUCCEEDED"]


def window_for(actions: Sequence[Action], now: datetime, interval: float) -> Window:
    """It reaches back to before the first move."""
    start = min(run.start for run in _runs(actions).values())
    return Window(now, interval, math.ceil((now - start).total_seconds() / interval) + SAMPLES)


def entries(
    shown: Sequence[Action], actions: Sequence[Action], measured: Snapshot | None
) -> Iterator[Entry]:
    """`actions` has the other steps of their plans too."""
    runs, made = _runs(actions), {one.uuid for one in moves(shown)}
    for one in shown:
        step = one.input_parameters
        yield Entry(
            time=one.updated_at,
            plan=one.action_plan_uuid,
            action=one.kind,
            subject=step.get("resource_name", ""),
            server=step.get("server"),
            source=step.get("source", step.get("host")),
            destination=step.get("destination"),
            reason=step.get("reason", ""),
            outcome=one.state.lower(),
            code=one.code,
            message=one.message,
            copied_mb=step.get("copied_mb", 0) if one.uuid in made else 0,
            effect=_effect(one, runs[one.action_plan_uuid], measured) if one.uuid in made else None,
        )


def summary(history: Sequence[Entry]) -> str:
    if not history:
        return "No step ended in that time."
    outcomes = collections.Counter(entry.outcome for entry in history)
    text = f"{count(len(history), 'step')}: {_counted(outcomes)}."
    verdicts = collections.Counter(_VERDICTS[e.effect.verdict] for e in history if e.effect)
    if verdicts:
        gb = sum(entry.copied_mb for entry in history) / 1024
        text += f" {count(verdicts.total(), 'move')} of about {gb:,.1f} GB: {_counted(verdicts)}."
    return text


def tables(history: Sequence[Entry]) -> list[Table]:
    steps = [
        [
            f"{entry.time:%m-%d %H:%M}",
            f"{entry.action} {entry.subject}",
            " → ".join(filter(None, (entry.source, entry.destination))),
            entry.reason,
            f"{entry.outcome}: {entry.message}" if entry.message else entry.outcome,
        ]
        for entry in history
    ]
    loads = [
        [
            f"{entry.time:%m-%d %H:%M}",
            entry.subject,
            f"{entry.source} {effect.source_before} → {effect.source_after}",
            f"{entry.destination} {effect.destination_before} → {effect.destination_after}",
            str(effect.destination_forecast),
            _VERDICTS[effect.verdict],
        ]
        for entry in history
        if (effect := entry.effect)
    ]
    both = (
        Table(["UTC", "Step", "Hosts", "Why", "Outcome"], steps, "Steps"),
        Table(
            ["UTC", "Server", "Source", "Destination", "Forecast", "Result"],
            loads,
            "CPU/memory before and after each move's plan",
        ),
    )
    return [table for table in both if table.rows]


def _counted(counts: collections.Counter[str]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.most_common())


def _runs(actions: Sequence[Action]) -> dict[str | None, _Run]:
    """Watcher records when a step ended, so its start is by the plan's estimate."""
    runs: dict[str | None, _Run] = {}
    for move in moves(actions):
        step, end = move.input_parameters, move.updated_at
        start = end - timedelta(seconds=step.get("seconds", 0))
        run = runs.get(move.action_plan_uuid, _Run(start, end, {}))
        # Each arrival's forecast includes those that were planned before it.
        so_far = run.forecasts.get(step["destination"], Load())
        run.forecasts[step["destination"]] = Load(
            float(np.fmax(so_far.cpu, step.get("expected_cpu", math.nan))),
            float(np.fmax(so_far.memory, step.get("expected_memory", math.nan))),
        )
        runs[move.action_plan_uuid] = run._replace(start=min(run.start, start), end=end)
    return runs


def _effect(move: Action, run: _Run, measured: Snapshot | None) -> Effect:
    step = move.input_parameters
    (was, left), (found, became) = (
        _loads(step[end], run, measured) for end in ("source", "destination")
    )
    usual = HotThresholds()
    limits = HotThresholds(
        step.get("upper_threshold", usual.cpu), step.get("memory_threshold", usual.memory)
    )
    verdict: Verdict = "relieved" if was.exceeds(limits) else "none_hot"
    if became.exceeds(limits):
        verdict = "destination_hot"
    elif left.exceeds(limits):
        verdict = "source_hot"
    elif math.isnan(became.cpu) or (math.isnan(left.cpu) and was.exceeds(limits)):
        verdict = "unmeasured"  # But a source that was drained may well be off by now.
    return Effect(was, left, found, became, run.forecasts[step["destination"]], verdict)


def _loads(name: str, run: _Run, measured: Snapshot | None) -> tuple[Load, Load]:
    """A sample may be the mean of the interval before it, so the first one after is passed over."""
    if measured is None or (row := measured.host_index.get(name)) is None:
        return Load(), Load()
    host, use, interval = measured.hosts[row], measured.host_use, measured.interval
    columns = use.cpu.shape[1]
    cores, memory_mb = (last_columns(meter[[row]], columns)[0] for meter in (use.cpu, use.memory))
    age_s = np.arange(columns)[::-1] * interval
    before = np.flatnonzero(age_s >= measured.age(run.start))[-SAMPLES:]
    after = np.flatnonzero(age_s <= measured.age(run.end) - interval)[:SAMPLES]

    def load(samples: np.ndarray) -> Load:
        shares = cores[samples] / host.cpus, memory_mb[samples] / host.memory_mb
        known = (one[~np.isnan(one)] for one in shares)
        return Load(*(round(float(one.mean()), 4) if one.size else math.nan for one in known))

    return load(before), load(after)

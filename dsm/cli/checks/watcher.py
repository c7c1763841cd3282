"""Does Watcher know DSM's strategies, and do their continuous audits still run?"""

import shlex
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone

from oslo_config import cfg

from dsm.cli.checks.finding import Finding, Status
from dsm.core.model.activity import Pause
from dsm.core.reasons import Held
from dsm.core.wording import some
from dsm.openstack.api import Document, parse_time
from dsm.openstack.audits import STRATEGIES, continuous_audits, running, stopped
from dsm.openstack.watcher import Watcher

PAUSED = f"[{Held.PAUSED.code}]"  # How a status message begins that tells of no failure.
LATENESS = timedelta(minutes=15)  # Longer than an audit of a large cloud takes.

_WHY_ENDED = {
    "FAILED": "Find the cause in watcher-decision-engine's log, then create it again.",
    "CANCELLED": "Create it again.",  # Watcher does not record who cancelled it.
    "SUSPENDED": "Resume it: openstack optimize audit update {uuid} replace state=ONGOING",
}


def check_watcher(watcher: Watcher, conf: cfg.ConfigOpts | None) -> Iterator[Finding]:
    yield _strategies(watcher.listed("strategies", "strategies"))
    yield from _services(watcher.listed("services", "services", "id"))
    audits = continuous_audits(watcher)
    yield from check_audits(audits, datetime.now(timezone.utc))
    yield from check_scaling(audits, conf)


def check_pauses(pauses: Iterable[Pause]) -> Iterator[Finding]:
    for pause in pauses:
        scope = f" --aggregate {shlex.quote(pause.aggregate)}" if pause.aggregate else ""
        status: Status = "problem" if pause.automatic else "warning"
        yield Finding(status, "pause", str(pause.reason), f"To end it: dsm resume{scope}")


def _strategies(strategies: list[Document]) -> Finding:
    known = {strategy["name"] for strategy in strategies}
    if missing := [name for name in STRATEGIES if name not in known]:
        return Finding(
            "problem",
            "strategies",
            f"Watcher does not list {', '.join(missing)}.",
            "Install DSM beside Watcher's decision engine and applier, run watcher-sync, "
            "and restart them.",
        )
    return Finding("ok", "strategies", "Watcher lists all of DSM's strategies.")


def _services(services: list[Document]) -> Iterator[Finding]:
    active = {service["name"] for service in services if service["status"] == "ACTIVE"}
    for name in ("watcher-decision-engine", "watcher-applier"):
        if name not in active:
            yield Finding("problem", "services", f"No {name} is running.", "Start it.")


def check_audits(audits: list[Document], now: datetime) -> Iterator[Finding]:
    live, troubles = running(audits), []
    for audit in live:
        due = audit.get("next_run_time")
        if due and now - parse_time(due) > LATENESS:
            text = f"{_title(audit)} was due at {due} and has not run."
            troubles.append((text, f"Restart watcher-decision-engine on {audit['hostname']}."))
        elif audit.get("status_message") and not audit["status_message"].startswith(PAUSED):
            troubles.append((f"{_title(audit)} plans nothing. {audit['status_message']}", ""))
    for audit in stopped(audits):
        fix = _WHY_ENDED[audit["state"]].format(uuid=audit["uuid"])
        text = f"{_title(audit)} is {audit['state']}. {audit.get('status_message') or ''}".strip()
        troubles.append((text, f"{fix} Delete it if it is no longer wanted."))
    yield from (Finding("problem", "audits", text, fix) for text, fix in troubles)
    if not troubles and live:
        yield Finding("ok", "audits", f"Running: {some([a['strategy_name'] for a in live])}.")
    elif not troubles:
        text = "There is no continuous audit, so DSM acts only when asked."
        yield Finding("warning", "audits", text, "See docs/rollout.md for how to create one.")


def _title(audit: Document) -> str:
    return f"The continuous {audit['strategy_name']} audit {audit['uuid']}"


def check_scaling(audits: list[Document], conf: cfg.ConfigOpts | None) -> Iterator[Finding]:
    live = running(audits)
    for audit in (audit for audit in live if not audit["force"]):
        # For any other strategy, that only delays relief.
        status: Status = "problem" if audit["strategy_name"] == "dsm_scale" else "warning"
        text = f"{_title(audit)} is skipped while any action plan runs."
        yield Finding(status, "audits", text, "Create it again with --force.")
    if conf is not None:
        yield _workers(conf, any(audit["strategy_name"] == "dsm_scale" for audit in live))


def _workers(conf: cfg.ConfigOpts, scales: bool) -> Finding:
    conf.register_opt(cfg.IntOpt("workers", default=1), "watcher_applier")
    if (workers := conf.watcher_applier.workers) > 1:
        return Finding("ok", "applier", f"The applier runs {workers} plans at a time.")
    return Finding(
        "problem" if scales else "warning",
        "applier",
        "The applier runs one plan at a time, so dsm_scale would wait for any migration plan.",
        "Set [watcher_applier] workers to 2 or more in watcher.conf, and restart the applier.",
    )

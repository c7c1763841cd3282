"""DSM's continuous audits, as Watcher's API shows them."""

from datetime import datetime
from typing import NamedTuple

from dsm.core import strategies
from dsm.openstack.api import Document, parse_time
from dsm.openstack.watcher import LIVE, Watcher

MIGRATING = ("dsm_balance", "dsm_consolidate")
STRATEGIES = tuple(f"dsm_{name}" for name in strategies.STRATEGIES)


class LastRun(NamedTuple):
    """An audit's last good run, by its newest plan. Each good run makes or refreshes one."""

    audit: Document
    time: datetime | None = None
    notes: list[Document] = []


def continuous_audits(watcher: Watcher) -> list[Document]:
    return [
        audit
        for audit in watcher.audits()
        if audit["audit_type"] == "CONTINUOUS" and audit.get("strategy_name") in STRATEGIES
    ]


def running(audits: list[Document]) -> list[Document]:
    return [audit for audit in audits if audit["state"] in LIVE]


def stopped(audits: list[Document]) -> list[Document]:
    """Those that ended before their time, and whose work no other has taken over."""
    live = running(audits)
    ended = (audit for audit in audits if audit["state"] in ("FAILED", "CANCELLED", "SUSPENDED"))
    return [audit for audit in ended if not _is_replaced(audit, live)]


def has_begun(audit: Document, now: datetime) -> bool:
    return not audit.get("start_time") or parse_time(audit["start_time"]) <= now


def last_run(watcher: Watcher, audit: Document) -> LastRun:
    last: Document = {"sort_key": "id", "sort_dir": "desc", "limit": 1}
    plans = watcher.get("/v1/action_plans/detail", audit_uuid=audit["uuid"], **last)
    for plan in plans["action_plans"]:
        actions = watcher.get("/v1/actions/detail", action_plan_uuid=plan["uuid"], **last)
        notes = [n for one in actions["actions"] for n in one["input_parameters"].get("notes", ())]
        return LastRun(audit, parse_time(plan["updated_at"] or plan["created_at"]), notes)
    return LastRun(audit)


def _is_replaced(ended: Document, live: list[Document]) -> bool:
    """A roll-out widens and narrows the scope, so only two different scopes are two jobs."""
    scope = ended["scope"]
    heirs = (audit for audit in live if not scope or audit["scope"] in (scope, [], None))
    return _work(ended) <= {work for audit in heirs for work in _work(audit)}


def _work(audit: Document) -> set[tuple[str, str | None]]:
    strategy, parameters = audit["strategy_name"], audit["parameters"] or {}
    if strategy == "dsm_scale":
        return {(strategy, service["name"]) for service in parameters.get("services", ())}
    if strategy == "dsm_rightsize":
        return {(strategy, parameters.get("method"))}
    # Balancing and consolidation stand in for each other.
    return {("migration" if strategy in MIGRATING else strategy, None)}

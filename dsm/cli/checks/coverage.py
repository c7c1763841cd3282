"""Is each host looked after by one audit, and no more?"""

import itertools
from collections.abc import Iterator

from dsm.cli.checks.finding import Finding
from dsm.core.wording import some
from dsm.openstack.api import Document
from dsm.openstack.audits import MIGRATING, running
from dsm.openstack.inventory import Inventory
from dsm.openstack.scope import Scope


def check_coverage(audits: list[Document], inventory: Inventory) -> Iterator[Finding]:
    covered = [
        (audit, _hosts(audit, inventory))
        for audit in running(audits)
        if audit["strategy_name"] in MIGRATING
    ]
    for (one, hosts), (other, others) in itertools.combinations(covered, 2):
        if shared := sorted(hosts & others):
            yield _overlap(one, other, shared)

    waking = [(a, hosts) for a, hosts in covered if a["strategy_name"] == "dsm_consolidate"]
    parked = {host.name for host in inventory.hosts if host.parked}
    forgotten = parked.difference(*(hosts for _, hosts in waking))
    waiting = parked.difference(forgotten, *(hosts for a, hosts in waking if a["auto_trigger"]))
    fix = "Run `audits.sh automate consolidate` for them, or wake them with `dsm wake`."
    if forgotten:
        text = f"No audit will wake {some(sorted(forgotten))}, however full the cloud gets."
        yield Finding("problem", "parked hosts", text, fix)
    if waiting:
        text = f"Only a plan that somebody approves will wake {some(sorted(waiting))}."
        yield Finding("warning", "parked hosts", text, fix)


def _hosts(audit: Document, inventory: Inventory) -> set[str]:
    scope = Scope(audit["scope"])
    return {name for name, node in inventory.nodes.items() if scope.has_host(node)}


def _overlap(one: Document, other: Document, hosts: list[str]) -> Finding:
    """An audit that only advises may stand beside one that acts, as in a roll-out."""
    names = " and ".join(f"{audit['strategy_name']} {audit['uuid']}" for audit in (one, other))
    return Finding(
        "problem" if one["auto_trigger"] and other["auto_trigger"] else "warning",
        "overlap",
        f"The audits {names} both move servers on {some(hosts)}.",
        "Delete one, or give them different scopes. dsm_consolidate relieves hot hosts too.",
    )

"""Does a decision engine grow over a thousand runs of a continuous audit?

    python benchmarks/long_audit.py [--runs 1000]

Watcher's own audit handler runs in this process, against the APIs and the database of a sandbox:
the one that DSM_SANDBOX names, which is reset, or else a new one.
"""

import contextlib
import gc
import logging
import os
import time

import click
import psutil
from watcher import objects
from watcher.common import config, context, rpc
from watcher.decision_engine.audit.continuous import ContinuousAuditHandler

from dsm.cli.common import print_table
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.world import Fault
from dsm_watcher.options import CONF

RUNS_PER_PHASE = 50


@click.command()
@click.option("--runs", default=1000, show_default=True)
def main(runs: int) -> None:
    folder = os.environ.get("DSM_SANDBOX")
    with contextlib.nullcontext(Sandbox(folder)) if folder else Sandbox.up() as sandbox:
        sandbox.reset()
        servers = [sandbox.cloud.boot(flavor="large", host="compute-1", cpu=0.1) for _ in range(4)]
        admin, audit = create_audit(sandbox)
        rows, began = [], time.process_time()
        for run in range(1, runs + 1):
            if run % RUNS_PER_PHASE == 1:
                # In turn: nothing to do, a hot host, and an outage of a few runs.
                hot = run // RUNS_PER_PHASE % 2
                for server in servers:
                    sandbox.world.set_load(server, cpu=0.95 if hot else 0.1)
                sandbox.world.inject(Fault.TELEMETRY_DOWN)
            elif run % RUNS_PER_PHASE == 5:
                sandbox.world.repair(Fault.TELEMETRY_DOWN)
            ContinuousAuditHandler().execute(audit, admin)
            if run % (2 * RUNS_PER_PHASE) == 0:
                gc.collect()
                megabytes = psutil.Process().memory_info().rss / 2**20
                plans = len(objects.ActionPlan.list(admin, filters={"audit_id": audit.id}))
                rows.append((run, f"{megabytes:.1f}", len(gc.get_objects()), plans))
        print_table(("Runs", "Resident MiB", "Python objects", "Plans stored"), rows)
        state = objects.Audit.get_by_uuid(admin, audit.uuid).state
        print(f"{(time.process_time() - began) / runs:.3f} CPU s a run. The audit is {state}.")


def create_audit(sandbox):
    config.parse_args(["watcher", "--config-file", str(sandbox.folder / "etc" / "watcher.conf")])
    CONF.set_override("host", "benchmark")  # Keeps the sandbox's own engine away from the audit.
    logging.disable(logging.WARNING)
    rpc.init(CONF)
    objects.register_all()
    admin = context.make_context(is_admin=True)
    strategy = objects.Strategy.get_by_name(admin, "dsm_balance")
    audit = objects.Audit(
        admin,
        name="benchmark",
        audit_type="CONTINUOUS",
        interval="300",
        state="ONGOING",
        hostname=CONF.host,
        goal_id=strategy.goal_id,
        strategy_id=strategy.id,
        parameters={},
        scope=[],
        auto_trigger=False,
    )
    audit.create()
    return admin, audit


if __name__ == "__main__":
    main()

"""Does a decision engine grow over a thousand runs of a continuous audit?

python -m benchmarks.long_audit
"""

import gc
import logging

import psutil

from dsm.cli.common import print_table
from tests.watcher.engine import EngineTestCase

RUNS = 1000
RUNS_PER_PHASE = 50


def main():
    logging.disable()
    engine, rows = EngineTestCase(), []
    engine.setUp()
    engine.create_audit("dsm_balance")
    for run in range(1, RUNS + 1):
        engine.load.share = 0.95 if (run - 1) // RUNS_PER_PHASE % 2 else 0.1
        engine.run_audit()
        if run % 200 == 0:
            plans = len(engine.plans())
            gc.collect()
            megabytes = psutil.Process().memory_info().rss / 2**20
            rows.append((run, f"{megabytes:.1f}", len(gc.get_objects()), plans))
    print_table(("Runs", "Resident MiB", "Python objects", "Plans stored"), rows)


if __name__ == "__main__":
    main()

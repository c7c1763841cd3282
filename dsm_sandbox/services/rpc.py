"""nova-scheduler, watcher-decision-engine or watcher-applier, as its project ships it."""

import sys

from dsm_sandbox.services import common

NEEDS = {"nova": ["nova"], "watcher": ["watcher-api", "keystone"]}

if __name__ == "__main__":
    name = sys.argv.pop()
    project = name.partition("-")[0]
    common.run_rpc_service(name, project, *NEEDS[project])

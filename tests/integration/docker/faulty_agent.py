"""The real agent, but a test can have it crash or fail around one function.

    python -m tests.integration.docker.faulty_agent FAULT_FILE container agent ...

The file holds `before|after|during FUNCTION crash|fail|spoil`, and is removed when it strikes.
"""

import functools
import os
import sys
import threading
from pathlib import Path

from dsm.cli.main import main
from dsm_docker.node import checkpoint
from dsm_docker.node.arrival import Arrivals
from dsm_docker.node.departure import Departures

FAULT = Path(sys.argv.pop(1))


def armed(moment, name):
    words = FAULT.read_text().split() if FAULT.exists() else []
    return words[2] if words[:2] == [moment, name] else None


def strike(kind):
    if kind:
        FAULT.unlink()
        if kind == "crash":
            os._exit(9)
        if kind == "fail":
            raise OSError("an injected fault")
        for pages in FAULT.parent.glob("data/containers/*/checkpoints/*/pages-*"):
            pages.unlink()


def make_faulty(owner, name):
    function = getattr(owner, name)

    @functools.wraps(function)
    def faulty(*arguments):
        strike(armed("before", name))
        if kind := armed("during", name):
            threading.Timer(0.15, strike, [kind]).start()
        result = function(*arguments)
        strike(armed("after", name))
        return result

    setattr(owner, name, faulty)


for name in ("prepare", "receive", "restore", "settle", "release"):
    make_faulty(Arrivals, name)
for name in ("_send", "_finish"):
    make_faulty(Departures, name)
make_faulty(checkpoint, "take")
main()

"""What a sandbox costs to start and to keep, and how long the demo takes.

python benchmarks/sandbox.py
"""

import os
import resource
import subprocess
import sys
import time

from dsm_sandbox.sandbox import Sandbox

IDLE_S = 60


def family(sandbox):
    leaders = map(sandbox.processes.find, sandbox.processes.names())
    return [process for leader in leaders for process in (leader, *leader.children(recursive=True))]


def cpu_s(sandbox):
    return sum(sum(process.cpu_times()[:4]) for process in family(sandbox))


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    print(f"load average {os.getloadavg()[0]:.1f}")
    began = time.monotonic()
    with Sandbox.up() as sandbox:
        print(f"start: {time.monotonic() - began:.0f} s, {cpu_s(sandbox):.0f} s of CPU")
        print(f"memory: {sum(p.memory_full_info().pss for p in family(sandbox)) >> 20} MiB")
        before = cpu_s(sandbox)
        time.sleep(IDLE_S)
        print(f"idle: {(cpu_s(sandbox) - before) / IDLE_S:.1%} of a core")

    began, before = time.monotonic(), children_cpu_s()
    demo = [sys.executable, "-c", "from dsm.cli.main import main; main()", "demo"]
    subprocess.run(demo, check=True, capture_output=True)
    print(f"demo: {time.monotonic() - began:.0f} s, {children_cpu_s() - before:.0f} s of CPU")


if __name__ == "__main__":
    main()

"""The sizes that running containers should have. Rows are CPUs and MB, columns containers."""

import numpy as np

from dsm.core.load.samples import is_fresh
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask, last_columns, recent_mean
from dsm.core.strategies.containers.parameters import ReschedulingParameters
from dsm.core.strategies.rightsize.need import CPU, MEMORY, PRESSING, Need

RECENT_SAMPLES = 6
HEADROOM = 1.25  # Over its recent peak, so that a container just shrunk does not press.
WORTH_SHRINKING = 0.9  # To this share of the limit or less, or noise would change it every round.
STEPS_PER_UNIT = np.array([100, 1])  # A limit is in hundredths of a CPU, and whole MB.


class ContainerSizes:
    """The sizing rule, for a limit that changes at no cost and binds at once."""

    def __init__(
        self, snapshot: Snapshot, requests: Floats, parameters: ReschedulingParameters
    ) -> None:
        use, servers = snapshot.server_use, snapshot.servers
        self.now: Floats = snapshot.server_sizes[:2]
        self.needs = cpu, memory = (
            Need(CPU, use.cpu, self.now[0], snapshot.interval, parameters.sizing),
            Need(MEMORY, use.memory, self.now[1], snapshot.interval, parameters.sizing),
        )
        self.is_known: Mask = cpu.is_known & memory.is_known
        running = np.array([server.state == "active" for server in servers], bool)
        self.is_measured: Mask = running & is_fresh(use.cpu) & is_fresh(use.memory)

        peak = np.fmax.reduce([last_columns(meter, RECENT_SAMPLES) for meter in use[:2]], axis=2)
        # A burst of CPU only waits its turn, while a burst of memory has to fit.
        self.use: Floats = np.array([recent_mean(use.cpu, RECENT_SAMPLES), peak[1]])
        self.presses: Mask = self.use >= PRESSING * self.now

        floor = np.ceil(HEADROOM * peak * STEPS_PER_UNIT[:, None]) / STEPS_PER_UNIT[:, None]
        floor[1] = np.fmax(floor[1], [server.min_memory_mb for server in servers])
        sized = np.array([cpu.wanted, memory.wanted])
        shrunk = np.fmax(sized, floor)
        wanted = np.where(shrunk <= WORTH_SHRINKING * self.now, shrunk, self.now)
        wanted = np.where(sized > self.now, sized, wanted)
        # A limit hides how much more is needed, so give it all back and measure again.
        ceiling = np.maximum(requests, self.now)  # It may have been raised by hand.
        wanted = np.where(self.presses, ceiling, np.minimum(wanted, ceiling))
        self.wanted: Floats = np.where(self.is_measured, wanted, self.now)

"""What a migration copies, and how long it takes."""

from typing import NamedTuple

import numpy as np

from dsm.core.load.samples import CPU, MEMORY, Samples
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats

SETUP_S = 10  # Nova's and libvirt's work before and after the copy.
# The share of its memory that a fully busy guest writes to during a move, which is sent again.
RESENT = 0.5


class MoveCosts(NamedTuple):
    """For each server."""

    held_mb: Floats  # Memory and local disk.
    copied_mb: Floats
    seconds: Floats


def move_costs(snapshot: Snapshot, samples: Samples) -> MoveCosts:
    now = np.nan_to_num(samples.servers_now)
    busy = (now[CPU] / np.maximum(snapshot.server_sizes[CPU], 1e-9)).clip(0, 1)
    disk_mb = 1024 * np.array([server.copied_disk_gb for server in snapshot.servers], float)
    held_mb = now[MEMORY] + disk_mb
    copied_mb = held_mb + RESENT * busy * now[MEMORY]
    return MoveCosts(held_mb, copied_mb, SETUP_S + copied_mb / snapshot.settings.migration_mb_s)

"""Samples of use, in a file of fixed size that is written round and round."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dsm.core.model.usage import Usage

SAMPLE = np.dtype([("time", "<f8"), ("cpu", "<f4"), ("memory", "<f4")])
SLOTS = 8 * 24 * 360  # Eight days at 10 s, in 1.1 MB.


def record(path: Path, interval: float, time: float, cpu: float, memory_mb: float) -> None:
    path.touch()
    with path.open("r+b") as ring:
        ring.seek(round(time / interval) % SLOTS * SAMPLE.itemsize)
        ring.write(np.array((time, cpu, memory_mb), SAMPLE).tobytes())


def read(path: Path, since: float) -> bytes:
    try:
        samples = np.fromfile(path, SAMPLE)
    except FileNotFoundError:
        return b""
    return samples[samples["time"] > max(since, 0)].tobytes()


def line_up(histories: Sequence[tuple[bytes, float]], interval: float) -> Usage:
    """A row for each history, ending at the time that comes with it. Peaks are kept."""
    rows = [np.frombuffer(samples, SAMPLE) for samples, _ in histories]
    ages = [
        np.maximum((now - row["time"]) // interval, 0).astype(np.intp)
        for row, (_, now) in zip(rows, histories, strict=True)
    ]
    width = max((age.max(initial=0) for age in ages), default=0) + 1
    cpu, memory = np.full((2, len(rows), width), np.nan)
    for n, (row, age) in enumerate(zip(rows, ages, strict=True)):
        np.fmax.at(cpu[n], width - 1 - age, row["cpu"].astype(float))
        np.fmax.at(memory[n], width - 1 - age, row["memory"].astype(float))
    return Usage.unmeasured(len(rows))._replace(cpu=cpu, memory=memory)

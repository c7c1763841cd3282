"""Measured use, as one matrix a meter: a row for each host or server, newest sample last."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dsm.core.errors import InvalidInput

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

MAX_SAMPLES = 250_000_000  # In one matrix, which is then 2 GB.


class Usage(NamedTuple):
    """NaN is a missing sample. A meter that is not measured has no columns."""

    cpu: Floats  # Cores busy.
    memory: Floats  # MB in use.
    network: Floats  # Mbit/s, in and out together.

    @classmethod
    def unmeasured(cls, rows: int) -> "Usage":
        return cls(*(np.empty((rows, 0)) for _ in cls._fields))


def stack(series: Sequence[Any], owners: Sequence[str], meter: str) -> Floats:
    """Line series of any lengths up at their last sample."""
    try:
        lengths = np.fromiter(map(len, series), np.intp, len(series))
        samples = np.fromiter(itertools.chain.from_iterable(series), float, lengths.sum())
        sound = set(map(type, series)) <= _SERIES_TYPES and _are_amounts(samples)
    except (TypeError, ValueError, OverflowError):
        sound = False
    if not sound:
        owner = next(o for o, one in zip(owners, series, strict=True) if not _is_series(one))
        raise InvalidInput(f"{owner}: `{meter}` must be a list of numbers from 0 up, or nulls.")
    width = int(lengths.max(initial=0))
    if len(series) * width > MAX_SAMPLES:
        raise InvalidInput(
            f"{len(series):,} `{meter}` series of up to {width:,} samples pass the limit of "
            f"{MAX_SAMPLES:,} samples. Use a shorter history or a longer interval."
        )
    matrix = np.full((len(series), width), np.nan)
    matrix[np.arange(width) >= width - lengths[:, None]] = samples
    return matrix


def unstack(matrix: Floats) -> list[list[float | None]]:
    return np.where(np.isnan(matrix), None, matrix).tolist()  # type: ignore[call-overload]


def last_columns(matrix: Floats, count: int) -> Floats:
    """Exactly `count` samples, missing where the history does not reach back that far."""
    if (short := count - matrix.shape[1]) > 0:
        return np.pad(matrix, ((0, 0), (short, 0)), constant_values=np.nan)
    return matrix[:, matrix.shape[1] - count :]


def latest(matrix: Floats) -> tuple[Floats, Floats]:
    """Each row's newest sample and its age in samples: NaN and infinity if it has none."""
    backwards = last_columns(matrix, max(matrix.shape[1], 1))[:, ::-1]
    age = np.isnan(backwards).argmin(axis=1)
    value = backwards[np.arange(len(matrix)), age]
    return value, np.where(np.isnan(value), np.inf, age)


_SERIES_TYPES = {list, tuple, np.ndarray}


def _are_amounts(samples: Floats) -> bool:
    return not ((samples < 0) | (samples > 1e15)).any()


def _is_series(series: Any) -> bool:
    try:
        return type(series) in _SERIES_TYPES and _are_amounts(np.fromiter(series, float))
    except (TypeError, ValueError, OverflowError):
        return False

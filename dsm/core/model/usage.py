"""Measured use, as one matrix a meter: a row for each host or server, newest sample last."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from dsm.core.errors import InvalidInput

Floats = NDArray[np.floating[Any]]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

MAX_SAMPLES = 250_000_000  # In one matrix, which is then 2 GB.
# Short series are padded to the longest. Past a small size, memory must follow the samples given.
SMALL_MATRIX, MAX_PADDING = 4_000_000, 20
_UNREADABLE = TypeError, ValueError, OverflowError


class Usage(NamedTuple):
    """NaN is a missing sample. A meter that is not measured has no columns."""

    cpu: Floats  # Cores busy.
    memory: Floats  # MB in use.
    network: Floats  # Mbit/s, in and out together.

    @classmethod
    def unmeasured(cls, rows: int) -> "Usage":
        return cls(*(np.empty((rows, 0)) for _ in cls._fields))


def stack(series: Sequence[Any], owners: Sequence[str], meter: str) -> Floats:
    """Line series of any lengths up at their last sample. The result may share their memory."""
    try:
        lengths = _lengths(series)
        if len(series):
            longest = f"{owners[int(lengths.argmax())]}'s `{meter}`"
            check_samples(len(series), int(lengths.max()), int(lengths.sum()), longest)
        return _matrix(series, lengths)
    except InvalidInput:
        raise
    except _UNREADABLE:
        owner = next(o for o, one in zip(owners, series, strict=True) if not _is_series(one))
        raise InvalidInput(
            f"{owner}: `{meter}` must be a list of numbers from 0 up, or nulls."
        ) from None


def check_samples(rows: int, width: int, given: int | None = None, longest: str = "") -> None:
    """Refuse a matrix that is too large, in itself or for the samples that were `given`."""
    if given is not None and rows * width > max(SMALL_MATRIX, MAX_PADDING * given):
        raise InvalidInput(
            f"{longest or 'The history'} spans {width:,} samples, and most of the {rows:,} series "
            "have far fewer. Shorten it, or give them all the same length."
        )
    if rows * width > MAX_SAMPLES:
        raise InvalidInput(
            f"{rows:,} series of {width:,} samples pass the limit of {MAX_SAMPLES:,} samples. "
            "Use a shorter history or a longer interval."
        )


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


def recent_mean(matrix: Floats, count: int) -> Floats:
    """The mean of each row's last `count` samples, NaN if it has none."""
    return np.ma.masked_invalid(last_columns(matrix, count)).mean(axis=1).filled(np.nan)


def _lengths(series: Sequence[Any]) -> Indexes:
    if not set(map(type, series)) <= {list, tuple, np.ndarray}:
        raise TypeError
    return np.fromiter(map(len, series), np.intp, len(series))


def _matrix(series: Sequence[Any], lengths: Indexes) -> Floats:
    shape = len(series), int(lengths.max(initial=0))
    if np.ndarray not in set(map(type, series)):
        samples = np.fromiter(itertools.chain.from_iterable(series), float, lengths.sum())
    elif (view := _as_rows_of_one_array(series)) is not None:
        samples = view
    else:
        samples = np.concatenate([np.asarray(one, float) for one in series], axis=None)
    least, most = (pick.reduce(samples, axis=None, initial=0) for pick in (np.fmin, np.fmax))
    if samples.size != lengths.sum() or least < 0 or most > 1e15:
        raise ValueError
    if samples.size == shape[0] * shape[1]:
        return samples.reshape(shape)
    matrix = np.full(shape, np.nan)
    matrix[np.arange(shape[1]) >= shape[1] - lengths[:, None]] = samples
    return matrix


def _as_rows_of_one_array(series: Sequence[Any]) -> Floats | None:
    """A read-only view, since copying a large cloud's week takes longer than planning for it."""
    first = series[0]
    if set(map(type, series)) != {np.ndarray}:
        return None
    layouts = {(id(one.base), one.dtype, one.shape, one.strides) for one in series}
    if first.base is None or first.dtype != float or first.ndim != 1 or len(layouts) > 1:
        return None
    steps = set(np.diff([one.__array_interface__["data"][0] for one in series]).tolist())
    if len(steps) != 1:
        return None
    return as_strided(first, (len(series), len(first)), (*steps, *first.strides), writeable=False)


def _is_series(series: Any) -> bool:
    try:
        _matrix([series], _lengths([series]))
    except _UNREADABLE:
        return False
    return True

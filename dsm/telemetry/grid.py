"""Arithmetic on samples that lie on a regular grid of moments. NaN is a missing sample."""

import math
from fractions import Fraction

import numpy as np

from dsm.core.model.usage import Floats
from dsm.telemetry.base import Window

LEAD = 2  # Samples before the first wanted one that `rates` and `last_changed` look back on.


def moments(window: Window) -> Floats:
    """In seconds since the epoch."""
    return window.end.timestamp() - window.interval * np.arange(window.samples)[::-1]


def in_whole_polls(window: Window, poll_s: float) -> Window:
    """A window that covers this one, with the same number of polls between any two moments."""
    interval = poll_s * max(1, round(window.interval / poll_s))
    return Window(window.end, interval, _steps(window.samples - 1, window.interval, interval) + 1)


def polling_interval(times: Floats, counter: Floats) -> float | None:
    """From a counter as it was scraped: the least whole number of scrapes that is whole polls."""
    gaps = np.diff(times[1:][np.diff(counter) != 0])
    if not gaps.size:
        return None
    scrape_s = float(np.median(np.diff(times)))
    # A poll shows up to a scrape late. A longer gap is a missed poll.
    usual_s = float(gaps[gaps < np.median(gaps) + 1.5 * scrape_s].mean())
    scrapes = max(1, Fraction(usual_s / scrape_s).limit_denominator(3).numerator)
    return scrapes * (round(scrape_s) or scrape_s)


def resampled(matrix: Floats, interval: float, window: Window) -> Floats:
    """For each moment of the window, the sample of the period that it falls in."""
    if interval == window.interval:
        return matrix
    ages = [_steps(age, window.interval, interval) for age in range(window.samples)]
    return matrix[:, ::-1][:, ages[::-1]]


def rates(counters: Floats, interval: float) -> Floats:
    """Growth a second: 0 where a counter stands still, and missing across a gap or a reset."""
    growth = np.diff(counters, prepend=np.nan)
    # What a counter catches up after standing still was earned over an unknown time.
    growth[:, 1:][(growth[:, :-1] == 0) & (growth[:, 1:] > 0)] = np.nan
    growth /= interval
    return amounts(growth)


def amounts(samples: Floats) -> Floats:
    """Strike out, in place, what no use can be."""
    samples[(samples < 0) | (samples > 1e15)] = np.nan
    return samples


def last_changed(series: Floats) -> Floats:
    """One series from several: at each moment the one that changed last, or else the highest.

    A server that has moved has a series from each host, and the old one may go on repeating
    its last value.
    """
    changed = np.diff(series, prepend=np.nan) != 0
    last_change = np.maximum.accumulate(changed * np.arange(series.shape[1]), axis=1)
    last_change[np.isnan(series)] = -1
    return np.fmax.reduce(np.where(last_change == last_change.max(axis=0), series, np.nan))


def _steps(count: int, interval: float, step: float) -> int:
    return math.floor(count * interval / step + 1e-9)

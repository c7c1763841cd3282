"""Predict the next sample of many series at once."""

import numpy as np

from dsm.core.model.usage import Floats

# How much of each error goes into the level and into the trend. The first model suits noise
# about a steady mean, the last a load that is on its way up or down.
_LEVEL_GAIN = np.array([[0.0], [0.2], [0.6], [0.6]])
_TREND_GAIN = np.array([[0.0], [0.0], [0.0], [0.15]])
_ROWS_AT_ONCE = 4096  # Keeps the working arrays in the processor's cache.


def next_sample(series: Floats) -> Floats:
    """Autoregression with geometrically decaying weights, that is, exponential smoothing.

    Each row gets the model that would have predicted its own history best, or 0 with no sample.
    """
    blocks = np.array_split(series, len(series) // _ROWS_AT_ONCE + 1)
    return np.concatenate([_best_model(block) for block in blocks])


def _best_model(series: Floats) -> Floats:
    seen = ~np.isnan(series.T, order="C")
    samples = np.where(seen, series.T, 0)
    counts = np.maximum(seen.cumsum(axis=0), 1)
    level, trend, squares = np.zeros((3, len(_LEVEL_GAIN), len(series)))
    for sample, known, count in zip(samples, seen, counts, strict=True):
        error = (sample - level) * known
        # A plain mean at first, or a slow model would cling to the first sample.
        level += np.maximum(_LEVEL_GAIN, 1 / count) * error
        error *= count > 1
        trend += _TREND_GAIN * error
        level += trend
        squares += error * error
    return level[squares.argmin(axis=0), np.arange(len(series))].clip(0)

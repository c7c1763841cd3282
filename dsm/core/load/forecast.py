"""Predict the next sample of many series at once, and how far off that may be."""

from typing import NamedTuple

import numpy as np

from dsm.core.model.usage import Floats

# How much of each error goes into the level and into the trend. The first model suits noise
# about a steady mean, the last a load that is on its way up or down.
_LEVEL_GAIN = np.array([[0.02], [0.1], [0.3], [0.6], [0.6]])
_TREND_GAIN = np.array([[0.0], [0.0], [0.0], [0.0], [0.15]])
_TREND_DAMPING = 0.9
_EVENT_SHARE, _EVENT_AMONG = 0.7, 20
_ROWS_AT_ONCE = 4096  # Keeps the working arrays in the processor's cache.


class Forecast(NamedTuple):
    level: Floats  # 0 for a series with no sample.
    variance: Floats  # Mean squared error of the model's past predictions.


def forecast(series: Floats) -> Forecast:
    """Autoregression with geometrically decaying weights, that is, exponential smoothing.

    Each row gets the model that would have predicted its own history best.
    """
    blocks = np.array_split(series, len(series) // _ROWS_AT_ONCE + 1)
    return Forecast(*np.concatenate([_best_model(block) for block in blocks], axis=1))


def _best_model(series: Floats) -> Floats:
    seen = ~np.isnan(series.T, order="C")
    samples = np.where(seen, series.T, 0)
    counts = np.maximum(seen.cumsum(axis=0), 1)
    level, trend, squares, worst = np.zeros((4, len(_LEVEL_GAIN), len(series)))
    for sample, known, count in zip(samples, seen, counts, strict=True):
        error = (sample - level) * known
        # A plain mean at first, or a slow model would cling to the first sample.
        level += np.maximum(_LEVEL_GAIN, 1 / count) * error
        error *= count > 1
        trend = _TREND_DAMPING * trend + _TREND_GAIN * error
        level += trend
        error *= error
        squares += error
        np.maximum(worst, error, out=worst)
    best = squares.argmin(axis=0), np.arange(len(series))
    errors = np.maximum(seen.sum(axis=0) - 1, 1)
    # One error that outweighs all the others is an event, a spike or a step, and not variation.
    event = worst[best] * ((worst[best] > _EVENT_SHARE * squares[best]) & (errors >= _EVENT_AMONG))
    return np.array([level[best].clip(0), (squares[best] - event) / errors])

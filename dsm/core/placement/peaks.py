"""How busy each host's CPU has lately been. One sample may catch a volatile host in a dip."""

import numpy as np

from dsm.core.model.usage import Floats

HALF_LIFE_S = 3 * 3600
SMOOTHING_S = 300  # Shorter spikes count in proportion.


def advance(state: Floats, share: Floats, sampled_at: Floats) -> Floats:
    """Take in a sample. The rows of a state are its time, smoothed share and peak; NaN at first."""
    then, smooth, peak = state
    elapsed_s = np.maximum(sampled_at - then, 0)
    smooth = smooth + (share - smooth) * np.minimum(elapsed_s / SMOOTHING_S, 1)
    smooth = np.where(np.isnan(smooth), share, smooth)
    peak = np.fmax(smooth, smooth + (peak - smooth) * 0.5 ** (elapsed_s / HALF_LIFE_S))
    return np.where(np.isnan(share + sampled_at), state, [sampled_at, smooth, peak])


def of_series(shares: Floats, interval_s: float) -> Floats:
    state = np.full((3, len(shares)), np.nan)
    for n, share in enumerate(shares.T[-int(min(4 * HALF_LIFE_S / interval_s + 1, 200)) :]):
        state = advance(state, share, np.full(len(share), n * interval_s))
    return state[2]

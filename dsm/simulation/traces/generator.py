"""A made-up trace: a daily cycle, quiet weekends, slow drift and short bursts."""

import numpy as np

from dsm.core.model.usage import check_samples
from dsm.simulation.traces.trace import MB_PER_VCPU, PUBLISHED_INTERVAL_S, Trace, usual_vcpus

BUSIEST_HOUR = 14
WEEKDAYS_ONLY = 0.6  # The share of servers that stay at their night's load all weekend.
DRIFT_KEPT = 0.95  # From one sample to the next.
BURST_CHANCE, BURST_KEPT = 0.005, 0.7


def generate(servers: int, days: float, seed: int = 0) -> Trace:
    samples = max(2, round(days * 86400 / PUBLISHED_INTERVAL_S))
    check_samples(servers, samples)
    random = np.random.default_rng(seed)
    typical = random.beta(1.1, 5, servers)
    amplitude = random.uniform(0.1, 0.8, servers)
    busiest_hour = random.normal(BUSIEST_HOUR, 2, servers)
    weekdays_only = random.random(servers) < WEEKDAYS_ONLY

    share = np.empty((servers, samples))
    drift, burst = np.zeros(servers), np.zeros(servers)
    for sample in range(samples):
        hour = sample * PUBLISHED_INTERVAL_S / 3600
        cycle = 1 + amplitude * np.cos(2 * np.pi * (hour - busiest_hour) / 24)
        if hour // 24 % 7 >= 5:
            cycle = np.where(weekdays_only, 1 - amplitude, cycle)
        drift = DRIFT_KEPT * drift + random.normal(0, 0.08, servers)
        burst = BURST_KEPT * burst + 0.5 * (random.random(servers) < BURST_CHANCE)
        share[:, sample] = np.minimum(typical * cycle * np.exp(drift) + burst, 1)

    vcpus = np.array([usual_vcpus(number) for number in range(servers)], float)
    memory_mb = vcpus * MB_PER_VCPU
    memory_share = random.uniform(0.3, 0.8, (servers, 1)) + 0.1 * share
    return Trace(
        f"Generated load, seed {seed}",
        PUBLISHED_INTERVAL_S,
        [f"server-{number + 1:0{len(str(servers))}}" for number in range(servers)],
        vcpus,
        memory_mb,
        share * vcpus[:, None],
        memory_share * memory_mb[:, None],
    )

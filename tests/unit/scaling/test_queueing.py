import random
import statistics
import unittest
from fractions import Fraction

import simpy

from dsm.core.strategies.scale.queueing import Queue, highest_rate


def exact(load, slots):
    """P_reject and W for μ = 1, from the state probabilities in rational arithmetic."""
    load = Fraction(load)
    odds = [load.numerator**n * load.denominator ** (slots - n) for n in range(slots + 1)]
    rejection = Fraction(odds[-1], sum(odds))
    length = Fraction(sum(n * odd for n, odd in enumerate(odds)), sum(odds))
    return float(rejection), float(length / (load * (1 - rejection)))


def simulate(queue, rate, seed, requests=4000, warm_up=250):
    """The share of requests rejected, and the mean response time of the rest."""
    draw, world = random.Random(seed).expovariate, simpy.Environment()
    worker, outcomes = simpy.Resource(world), {}

    def request(number):
        if worker.count + len(worker.queue) == queue.slots:
            outcomes[number] = None
            return
        arrived = world.now
        with worker.request() as turn:
            yield turn
            yield world.timeout(draw(queue.service_rate))
        outcomes[number] = world.now - arrived

    def arrivals():
        for number in range(-warm_up, requests):
            yield world.timeout(draw(rate))
            world.process(request(number))

    world.process(arrivals())
    world.run()
    times = [outcomes[n] for n in range(requests) if outcomes[n] is not None]
    return 1 - len(times) / requests, statistics.fmean(times)


class QueueTest(unittest.TestCase):
    def test_agrees_with_a_simulation_below_at_and_above_full_load(self):
        runs, student_t = 16, 2.947  # A 99% interval.
        queue = Queue(service_rate=5, slots=8)
        for rate in (3.5, 5, 7.5):
            samples = zip(*(simulate(queue, rate, seed) for seed in range(runs)), strict=True)
            predictions = queue.rejection(rate), queue.response_time(rate)
            for predicted, sample in zip(predictions, samples, strict=True):
                with self.subTest(rate=rate, predicted=predicted):
                    half_width = student_t * statistics.stdev(sample) / runs**0.5
                    self.assertLess(half_width, predicted / 4)
                    self.assertAlmostEqual(predicted, statistics.fmean(sample), delta=half_width)

    def test_is_exact_near_full_load_and_for_long_queues(self):
        near_one = [1 + sign * 2.0**-bits for sign in (-1, 1) for bits in (7, 14, 30, 52)]
        for load in (2**-20, 0.5, 1, 1.5, 1024, *near_one):
            for slots in (1, 2, 128, 600):
                with self.subTest(load=load, slots=slots):
                    queue = Queue(1, slots)
                    found = queue.rejection(load), queue.response_time(load)
                    for ours, true in zip(found, exact(load, slots), strict=True):
                        self.assertAlmostEqual(ours, true, delta=1e-11 * true + 1e-300)

    def test_a_very_long_queue_reaches_its_limits(self):
        queue = Queue(1, 10**7)
        self.assertAlmostEqual(queue.response_time(0.5), 2)
        self.assertAlmostEqual(queue.response_time(1), (10**7 + 1) / 2)
        self.assertAlmostEqual(queue.response_time(2), 10**7 - 1, places=5)
        self.assertEqual((queue.rejection(0.5), queue.rejection(2)), (0, 0.5))

    def test_an_idle_queue_answers_in_the_service_time(self):
        self.assertEqual((Queue(5, 8).response_time(0), Queue(5, 8).rejection(0)), (0.2, 0))

    def test_the_highest_rate_is_set_by_whichever_goal_binds(self):
        self.assertAlmostEqual(highest_rate(Queue(5, 128), 0.5, 0.01), 3)
        self.assertAlmostEqual(highest_rate(Queue(5, 1), 0.5, 0.2), 1.25)
        self.assertEqual(highest_rate(Queue(5, 128), 0.1, 0.01), 0)
        self.assertEqual(highest_rate(Queue(5, 0), 0.5, 1), 0)

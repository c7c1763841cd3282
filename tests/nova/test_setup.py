"""Options, validators and the load cache."""

import os
import queue
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from nova import exception
from nova.api.validation.extra_specs import validators
from nova.scheduler import filters, weights
from oslo_config import cfg

from dsm.core.errors import InvalidInput, Unavailable
from dsm.core.placement.parameters import WEIGHTS, PlacementParameters
from dsm_nova import options
from dsm_nova.cache import LoadCache
from tests.nova.scheduler import CONF, FILTERS, SAMPLE, SchedulerTestCase, reading


class Sample(SchedulerTestCase):
    def test_nova_finds_every_plug_in_that_it_names(self):
        own = CONF.filter_scheduler
        available = filters.HostFilterHandler().get_matching_classes(own.available_filters)
        self.assertLessEqual(set(FILTERS), {kind.__name__ for kind in available})
        *_, cpu, memory = weights.HostWeightHandler().get_matching_classes(own.weight_classes)
        self.assertEqual(["DsmCpuWeigher", "DsmMemoryWeigher"], [cpu.__name__, memory.__name__])

    def test_as_a_later_file_it_drops_no_filter(self):
        own = ["ComputeFilter", "AggregateMultiTenancyIsolation", "NUMATopologyFilter", "Own"]
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(f"[filter_scheduler]\nenabled_filters = {','.join(own)}\n")
            file.write("available_filters = own.Own\n")
            file.flush()
            CONF([], default_config_files=[file.name, str(SAMPLE)], default_config_dirs=[])
        CONF.clear_override("enabled_filters", "filter_scheduler")
        self.assertEqual(own, CONF.filter_scheduler.enabled_filters)
        self.assertIn("own.Own", CONF.filter_scheduler.available_filters)


class Options(unittest.TestCase):
    def load(self, text):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "nova.conf")).write_text(f"[dsm_scheduler]\n{text}\n")
            conf = cfg.ConfigOpts()
            conf([], default_config_files=[str(path)])
            return options.load_parameters(conf)

    def test_the_defaults_are_the_cores(self):
        self.assertEqual(PlacementParameters(), self.load(""))

    def test_a_mistake_is_refused_by_name(self):
        mistakes = ["cpu_limit = 80", "cpu_limit = nan", "load_limit = 0", "policy = tight"]
        mistakes += ["strict = maybe", "warm_up = soon", "cpu_weight = 0\nmemory_weight = 0"]
        for text in mistakes:
            with self.subTest(text), self.assertRaisesRegex(InvalidInput, text.split()[0]):
                self.load(text)

    def test_the_generator_lists_them(self):
        command = [sys.executable, "-m", "oslo_config.generator", "--namespace", "dsm.nova"]
        sample = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        for line in "[dsm_scheduler]", "#cpu_limit = 0.8", "[dsm_agent]":
            self.assertIn(line, sample)


class Validators(unittest.TestCase):
    def test_the_api_accepts_only_weights_that_the_scheduler_can_read(self):
        for name in WEIGHTS:
            for text in "0", "0.25", "3", "1000":
                validators.validate(f"dsm:{name}", text)
                self.assertEqual(
                    float(text), getattr(PlacementParameters.parse({name: text}), name)
                )
            for text in "-1", "nan", "1001", "", "high":
                with self.assertRaises(exception.ValidationError):
                    validators.validate(f"dsm:{name}", text)


class ScriptedSource:
    """Gives the answers that it is handed, and hangs when it has none."""

    def __init__(self, first):
        self.answers = queue.Queue()
        self.answers.put(first)
        self._asked = queue.Queue()

    def readings(self):
        self._asked.put(None)
        if isinstance(answer := self.answers.get(), Exception):
            raise answer
        return answer

    def await_questions(self, count):
        for _ in range(count):
            self._asked.get(timeout=60)


class Cache(unittest.TestCase):
    def test_it_keeps_the_last_readings_through_an_outage_and_says_so_once(self):
        cache, source = LoadCache(), ScriptedSource({"a": reading(0.5)})
        cache.follow(source, 0)
        with self.assertLogs("dsm_nova.cache", "WARNING") as logged:
            for failure in Unavailable("Prometheus is down."), Unavailable("Still."), KeyError():
                source.answers.put(failure)
            source.await_questions(5)
        self.assertEqual(1, len(logged.output))
        self.assertIn("Prometheus is down.", logged.output[0])
        self.assertEqual(["a"], cache.samples().names)
        source.answers.put({"b": reading()})
        source.await_questions(1)
        self.assertEqual(["b"], cache.samples().names)

    def test_a_forked_worker_sees_what_its_parent_reads_later(self):
        cache, (waiting, published) = LoadCache(), os.pipe()
        self.addCleanup(os.close, waiting)
        self.addCleanup(os.close, published)
        if (child := os.fork()) == 0:
            try:
                os.read(waiting, 1)
                os._exit(round(100 * cache.samples().shares[0, 0]))
            finally:
                os._exit(1)
        cache.publish({"a": reading(0.42)})
        os.write(published, b".")
        self.assertEqual(42, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

"""A continuous dsm_scale audit that reads a real HAProxy through a real Prometheus."""

import contextlib
import http.client
import tempfile
import threading
import time
import unittest
from datetime import datetime, timezone
from pathlib import Path

from oslo_config import cfg

import dsm.telemetry
from dsm.openstack.scaling.definition import Definition
from dsm.telemetry.base import Window
from dsm_sandbox.processes import LOOPBACK, program, wait_for
from dsm_sandbox.prometheus import Prometheus
from tests.functional.scaling import ScalingTestCase

HAPROXY_CONF = """
defaults
    mode http
    timeout client 60s
frontend metrics
    bind {LOOPBACK}:{metrics}
    http-request use-service prometheus-exporter
frontend shop
    bind {LOOPBACK}:{shop}
    http-request return status 200
"""


def start_prometheus(add_cleanup):
    stack = contextlib.ExitStack()
    add_cleanup(stack.close)
    return stack.enter_context(Prometheus(Path(stack.enter_context(tempfile.TemporaryDirectory()))))


@contextlib.contextmanager
def traffic(port, rate):
    done = threading.Event()

    def send():
        connection, due = http.client.HTTPConnection(LOOPBACK, port), time.monotonic()
        with contextlib.closing(connection):
            while not done.wait(max((due := due + 1 / rate) - time.monotonic(), 0)):
                connection.request("GET", "/")
                connection.getresponse().read()

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class ContinuousAuditTest(ScalingTestCase):
    @classmethod
    def setUpClass(cls):
        prometheus = start_prometheus(cls.addClassCleanup)
        processes = prometheus.processes
        cls.ports = {name: processes.port(name) for name in ("metrics", "shop")}
        conf = processes.folder / "haproxy.cfg"
        conf.write_text(HAPROXY_CONF.format(LOOPBACK=LOOPBACK, **cls.ports))
        processes.start("haproxy", [program("haproxy", package="haproxy"), "-db", "-f", str(conf)])
        cls.addClassCleanup(processes.stop, "haproxy")
        prometheus.scrape("haproxy", (f"{LOOPBACK}:{cls.ports['metrics']}", {}))
        cls.watcher_conf = {"dsm_telemetry": {"driver": "prometheus", "url": prometheus.url}}

    def test_a_pool_and_a_template_follow_the_request_rate(self):
        pool = self.pool(1, 3)
        shared = {"haproxy_frontend": "shop", "max": 3}
        services = [self.service(**shared), self.service("api", template=self.template(), **shared)]
        audit = self.cloud.start_audit(
            "dsm_scale",
            {"services": services, "scale_in_delay": 6},
            audit_type="CONTINUOUS",
            interval="3",
            auto_trigger=True,
            force=True,
        )
        self.addCleanup(self.sandbox.reset)

        def reach(size):
            wait_for(
                lambda: len(self.active("web")) == len(self.active("api")) == size,
                f"both services to have {size} members",
            )

        reach(1)
        with traffic(self.ports["shop"], rate=40):
            reach(3)
            self.assertGreater(len(set(self.active("api").values())), 1)
        reach(1)
        wait_for(lambda: len(self.cloud.servers()) == len(pool) + 1, "the surplus to be deleted")
        self.assertLess(set(pool), {server["id"] for server in self.cloud.servers()})
        self.assertEqual(self.cloud.watcher.get(f"/audits/{audit}").json()["state"], "ONGOING")


class ShippedQueryTest(unittest.TestCase):
    def test_each_adds_up_the_balancers_of_its_own_service(self):
        end = 1_700_000_040
        prometheus = start_prometheus(self.addCleanup)
        prometheus.backfill(
            f'{metric}{{{label}="{name}",instance="{balancer}"}} {rate * s} {end - 600 + s}'
            for metric, label in (
                ("haproxy_frontend_http_requests_total", "proxy"),
                ("octavia_listener_http_requests_total", "listener"),
            )
            for name, balancer, rate in (("shop", "a", 30), ("shop", "b", 12), ("other", "a", 99))
            for s in range(0, 601, 60)
        )
        conf = cfg.ConfigOpts()
        dsm.telemetry.options.register(conf)
        conf([], default_config_files=[], default_config_dirs=[])
        conf.set_override("url", prometheus.url, "dsm_telemetry")
        telemetry = dsm.telemetry.load_with_history(conf)
        window = Window(datetime.fromtimestamp(end, timezone.utc), 60, 5)
        goals = {"service_rate": 1, "deadline": 2, "min": 1, "max": 2}
        for source in ("haproxy_frontend", "octavia_listener"):
            service = Definition(name="web", project="p", tag="web", **goals, **{source: "shop"})
            self.assertEqual(telemetry.series(service.query, window).tolist(), [42] * 5)

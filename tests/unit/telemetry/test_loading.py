import unittest
from datetime import datetime, timezone

from oslo_config import cfg

from dsm import telemetry
from dsm.core.errors import InvalidInput
from dsm.telemetry.base import Window
from dsm.telemetry.loading import driver_name
from tests.unit.telemetry.base import configuration, servers, source

URL = "http://127.0.0.1:9"  # Nothing here connects.
WATCHER = {
    "watcher_datasources": {"datasources": "grafana,prometheus,gnocchi"},
    "prometheus_client": {"host": "::1", "port": 9, "username": "watcher", "password": "secret"},
}


class LoadingTest(unittest.TestCase):
    def test_watchers_datasource_is_the_default(self):
        connection = telemetry.load(configuration(WATCHER)).connection
        self.assertEqual(connection.title, "Prometheus at http://[::1]:9")

    def test_a_prometheus_with_an_address_comes_before_gnocchi_unless_the_operator_says_so(self):
        both = ["gnocchi", "prometheus"]
        conf = cfg.ConfigOpts()
        telemetry.options.register(conf)
        conf.register_opt(cfg.StrOpt("host", default="::1"), "prometheus_client")
        conf.register_opt(cfg.ListOpt("datasources", default=both), "watcher_datasources")
        self.assertEqual("prometheus", driver_name(conf))
        conf.set_override("datasources", both, "watcher_datasources")
        self.assertEqual("gnocchi", driver_name(conf))

    def test_watchers_password_goes_to_no_other_address(self):
        conf = configuration(WATCHER | {"dsm_telemetry": {"url": URL}})
        self.assertIsNone(telemetry.load(conf).connection.adapter.session.auth)

    def test_a_bad_setting_is_named_at_the_start(self):
        for options, message in (
            ({"driver": "promethus"}, "'promethus'; use one of aetos"),
            ({}, r"Set \[dsm_telemetry\] url"),
            ({"driver": "aetos"}, "no credentials to find Aetos"),
            ({"url": "prometheus:9090"}, "option url"),
            ({"url": "ftp://dsm:secret@127.0.0.1"}, "option url"),
            ({"url": URL, "host_label": "a) or vector(1"}, "host_label"),
            ({"url": URL, "scrape_interval": "15s"}, "scrape_interval"),
            ({"url": URL, "polling_interval": "nan"}, "polling_interval"),
            ({"url": URL, "timeout": 0}, "timeout"),
            ({"url": URL, "host_cpu_query": "load"}, "host_cpu_query would read stale samples"),
            ({"url": URL, "auth_type": "pasword"}, "pasword"),
        ):
            with self.subTest(options), self.assertRaisesRegex(InvalidInput, message) as raised:
                source(**options)
            self.assertNotIn("secret", str(raised.exception))

    def test_too_long_a_history_is_refused_before_any_query(self):
        window = Window(datetime.now(timezone.utc), 1, 10**9)
        with self.assertRaisesRegex(InvalidInput, "pass the limit"):
            source(url=URL).server_use(servers("a"), window)

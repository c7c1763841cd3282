import functools
import signal
import subprocess
import time
import unittest
from unittest import mock

import bcrypt
import msgspec
import numpy as np
from numpy.testing import assert_allclose

from dsm import telemetry
from dsm.cli.checks.samples import check_samples
from dsm.core.errors import InvalidInput, Unavailable
from dsm.openstack.inventory import Inventory
from dsm.telemetry import prometheus
from dsm_sandbox import config
from dsm_sandbox.processes import LOOPBACK, free_port
from tests.integration.telemetry import services
from tests.integration.telemetry.scene import ODD_NAME, Scene
from tests.unit.telemetry.base import configuration, hosts, servers, source

NAN = np.nan


@functools.cache
def scene_in_prometheus():
    scene = Scene(time.time())
    return scene, services.prometheus(scene.lines, "--query.max-samples=3000")


class ReadsTheScene:
    """What holds alike for Prometheus and for Aetos in front of it."""

    def setUp(self):
        self.scene, self.server = scene_in_prometheus()

    def host_use(self, *names, **options):
        return self.source(**options).host_use(hosts(*names), self.scene.window())

    def server_use(self, *ids, **options):
        return self.source(**options).server_use(servers(*ids), self.scene.window())

    def test_hosts_are_in_cores_and_mb(self):
        use = self.host_use("steady.example.org")
        assert_allclose(use.cpu, [[2] * 6])
        assert_allclose(use.memory, [[4096] * 6])

    def test_the_last_sample_is_of_the_windows_last_interval(self):
        assert_allclose(self.host_use("heated").cpu, [[0, 0, 0, 0, 0, 8]], atol=1e-6)

    def test_short_and_full_names_match_unless_ambiguous(self):
        use = self.host_use("Steady", "short.example.org", "twin", "unknown", ODD_NAME)
        assert_allclose(use.cpu[:, -1], [2, 2, NAN, NAN, 2])

    def test_a_silent_exporter_neither_looks_busy_nor_lingers(self):
        use = self.host_use("silent")
        assert_allclose(use.cpu, [[2, 2, 2, 2, NAN, NAN]])
        assert_allclose(use.memory, [[4096] * 4 + [NAN] * 2])

    def test_a_reboot_is_a_missing_sample(self):
        assert_allclose(self.host_use("rebooted").cpu, [[2, 2, 2, NAN, 2, 2]])
        assert_allclose(self.server_use("rebooted").cpu, [[2, 2, 2, NAN, 2, 2]])

    def test_a_five_minute_poll_is_read_exactly_however_it_is_scraped(self):
        use = self.server_use("steady", "sparse")
        assert_allclose(use.cpu, np.full((2, 6), 2))
        assert_allclose(use.memory[0], [2843, 2873, 2903, 2933, 2963, 2993])

    def test_other_intervals_than_the_polling_period(self):
        for interval in (60, 420, 900):
            use = self.source().server_use(servers("steady"), self.scene.window(7, interval))
            assert_allclose(use.cpu, [[2] * 7])
            self.assertEqual(use.memory[0, -1], 2993)

    def test_a_server_that_moved_is_read_from_its_new_host(self):
        use = self.server_use("moved")
        assert_allclose(use.cpu, [[2, 2, 2, NAN, 1, 1]])
        assert_allclose(use.memory, [[4000, 4000, 4000, NAN, 700, 1000]])

    def test_repeats_of_a_stalled_poller_are_missing_and_so_is_its_catching_up(self):
        use = self.server_use("stalled")
        assert_allclose(use.cpu, [[2, 2, NAN, NAN, NAN, 2]])
        assert_allclose(use.memory, [[1000, 1000, NAN, NAN, 1000, 1000]])

    def test_what_is_not_measured_is_missing(self):
        use = self.server_use("no-balloon", "deleted", ODD_NAME)
        assert_allclose(use.cpu, [[2] * 6, [2] * 3 + [NAN] * 3, [NAN] * 6])
        assert_allclose(use.memory, [[NAN] * 6, [1000] * 3 + [NAN] * 3, [NAN] * 6])

    def test_libvirt_exporters(self):
        use = self.server_use(
            "steady", "other-exporter", "moved", "no-balloon", server_metrics="libvirt"
        )
        assert_allclose(use.cpu, np.full((4, 6), 1.5))
        assert_allclose(use.memory, [[1024] * 6] * 3 + [[NAN] * 6])

    def test_an_operators_own_label_and_queries(self):
        use = self.host_use(
            "labelled",
            host_label="node",
            host_network_query="sum by (<label>) (last_over_time(node_cpu_seconds_total"
            '{mode="user"}[<range>]))',
        )
        assert_allclose([use.cpu, use.network], np.full((2, 1, 6), 2))

    def test_a_reply_too_large_for_prometheus_is_fetched_in_slices(self):
        source = self.source()
        with mock.patch.object(source, "_query", wraps=source._query) as query:
            use = source.host_use(hosts("steady", "silent"), self.scene.window(200, 30))
        self.assertGreater(query.call_count, 2)
        assert_allclose(use.cpu[0], 2)
        assert_allclose(use.memory[1, [0, 170, 180, 199]], [4096, 4096, NAN, NAN])

    def test_slices_give_what_one_reply_gives(self):
        ids = ("steady", "moved", "stalled", "rebooted")
        whole = self.server_use(*ids)
        for budget in (1, 20):
            with mock.patch.object(prometheus, "SAMPLES_A_REPLY", budget):
                sliced = self.server_use(*ids)
            assert_allclose(sliced.cpu, whole.cpu)
            assert_allclose(sliced.memory, whole.memory)

    def test_readings(self):
        readings = self.source().readings()
        self.assertEqual(readings.keys(), {"plain", "huge"})
        assert_allclose(readings["plain"][1:6], [0.6, 4096, 16384, NAN, NAN])
        assert_allclose(readings["huge"][1:6], [0.6, 3072, 16384, 0.3, 0.2])
        self.assertLessEqual(readings["plain"].age_s, 30)

    def test_series(self):
        series = functools.partial(self.source().series, window=self.scene.window(4, 60))
        assert_allclose(series("sum(rate(requests_total[2m])) # both pools"), [12] * 4)
        assert_allclose(series("queue"), 8000 + np.array([-180, -120, -60, 0]), atol=60)
        self.assertEqual(series("queue")[-1], 7989)
        assert_allclose(series("no_such_thing"), [NAN] * 4)
        assert_allclose(series("queue / 0"), [NAN] * 4)
        with self.assertRaisesRegex(InvalidInput, "gives 2 series"):
            series("requests_total")
        with self.assertRaisesRegex(InvalidInput, "not valid.*pars(e|ing)"):
            series("sum(")

    def test_a_hanging_prometheus_times_out(self):
        self.server.processes.send("prometheus", signal.SIGSTOP)
        self.addCleanup(self.server.processes.send, "prometheus", signal.SIGCONT)
        with self.assertRaisesRegex(Unavailable, "gave no answer in 1 s"):
            self.source(timeout=1).readings()


class PrometheusTest(ReadsTheScene, unittest.TestCase):
    def source(self, **options):
        return source(url=self.server.url, **options)

    def test_a_month_is_read_as_far_as_it_is_kept(self):
        (cpu,) = self.source().server_use(servers("steady"), self.scene.window(31 * 288)).cpu
        assert_allclose(cpu[-20:], 2)
        self.assertTrue(np.isnan(cpu[:-25]).all())

    def test_no_server_reads_above_its_vcpus(self):
        small = [msgspec.structs.replace(one, vcpus=1) for one in servers("steady")]
        assert_allclose(self.source().server_use(small, self.scene.window()).cpu, [[1] * 6])

    def test_a_meter_takes_one_query(self):
        source = self.source()
        with mock.patch.object(source, "_history", wraps=source._history) as query:
            source.host_use(hosts("steady", "short"), self.scene.window())
            source.server_use(servers("steady", "moved"), self.scene.window(24))
        self.assertEqual(query.call_count, 4)

    def test_dsm_check_finds_a_label_that_matches_no_host(self):
        inventory = Inventory(hosts("compute-1"), [], [], [], {}, {})
        conf = configuration({"dsm_telemetry": {"url": self.server.url}})
        finding = next(check_samples(inventory, conf, None))
        self.assertEqual((finding.status, finding.check), ("problem", "host label"))
        self.assertIn("names huge, plain, and none of Nova's hosts", finding.text)

    def test_a_wrong_address_names_the_cause_and_no_password(self):
        for place, cause in {
            free_port(): "cannot be reached.*refused",
            f"{self.server.port}/nowhere": "answered 404",
        }.items():
            with self.assertRaisesRegex(Unavailable, cause) as raised:
                source(url=f"http://dsm:secret@{LOOPBACK}:{place}").readings()
            self.assertNotIn("secret", str(raised.exception))


class VictoriaMetricsTest(ReadsTheScene, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scene = Scene(time.time())
        cls.server = services.VictoriaMetrics(cls.scene.lines)

    def setUp(self):
        pass

    def source(self, **options):
        return source(url=self.server.url, **options)


class AetosTest(ReadsTheScene, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.url = services.aetos(scene_in_prometheus()[1].port)
        cls.session = services.keystone().cloud.session
        cls.account = config.account(services.keystone().state, "watcher")

    def source(self, **options):
        return source(self.session, driver="aetos", url=self.url, **options)

    def test_watchers_settings_are_enough(self):
        conf = configuration(
            {
                "watcher_datasources": {"datasources": "grafana,aetos"},
                "watcher_clients_auth": self.account,
                "aetos_client": {"interface": "internalURL", "fqdn_label": "node"},
            }
        )
        use = telemetry.load(conf).host_use(hosts("labelled"), self.scene.window())
        assert_allclose(use.cpu, [[2] * 6])

    def test_the_scheduler_borrows_another_sections_credentials(self):
        own = {"driver": "aetos", "interface": "internal", "auth_section": "placement"}
        conf = configuration({"dsm_telemetry": own, "placement": self.account})
        self.assertIn("plain", telemetry.load(conf).readings())

    def test_keystones_refusals_name_the_cause(self):
        for change, cause in (({"password": "wrong"}, "401"), ({}, "public endpoint.*not found")):
            with self.assertRaisesRegex(Unavailable, f"Aetos .* through Keystone.*{cause}"):
                source(driver="aetos", **self.account | change).readings()


class GuardedPrometheusTest(unittest.TestCase):
    """It asks for a client certificate and a password."""

    @classmethod
    def setUpClass(cls):
        folder = services.scratch().folder
        cls.cert, cls.key = str(folder / "cert.pem"), str(folder / "key.pem")
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dsm "
            f"-addext subjectAltName=IP:{LOOPBACK} -out cert.pem -keyout key.pem"
        )
        subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
        web = {
            "tls_server_config": {
                "cert_file": cls.cert,
                "key_file": cls.key,
                "client_ca_file": cls.cert,
                "client_auth_type": "RequireAndVerifyClientCert",
            },
            "basic_auth_users": {"dsm": bcrypt.hashpw(b"p@ss", bcrypt.gensalt(4)).decode()},
        }
        (folder / "web.yml").write_bytes(msgspec.json.encode(web))
        lines = Scene(time.time()).lines
        cls.port = services.prometheus(lines, f"--web.config.file={folder}/web.yml").port
        cls.url = f"https://{LOOPBACK}:{cls.port}"
        cls.tls = {"cafile": cls.cert, "certfile": cls.cert, "keyfile": cls.key}
        cls.user = {"username": "dsm", "password": "p@ss"}

    def test_dsms_own_settings(self):
        by_options = source(url=self.url, auth_type="http_basic", **self.user, **self.tls)
        by_url = source(url=self.url.replace("//", "//dsm:p%40ss@"), **self.tls)
        self.assertIn("plain", by_options.readings())
        self.assertIn("plain", by_url.readings())

    def test_watchers_settings(self):
        client = {"host": LOOPBACK, "port": self.port, **self.user, **self.tls}
        self.assertIn(
            "plain", telemetry.load(configuration({"prometheus_client": client})).readings()
        )

    def test_a_missing_password(self):
        with self.assertRaisesRegex(Unavailable, "401: it does not accept DSM's credentials"):
            source(url=self.url, **self.tls).readings()

    def test_an_unknown_certificate_is_not_trusted(self):
        with self.assertRaisesRegex(Unavailable, "TLS handshake.*certificate verify failed"):
            source(url=self.url, **self.tls | {"cafile": None}).readings()

    def test_a_missing_certificate_file(self):
        with self.assertRaisesRegex(Unavailable, "gone.pem"):
            source(url=self.url, cafile=f"{self.cert}.gone.pem").readings()

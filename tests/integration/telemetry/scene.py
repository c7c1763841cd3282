"""Two hours of a small cloud's series, with every mishap that the drivers must read correctly."""

import json
from datetime import datetime, timezone

import numpy as np

from dsm.telemetry.base import Window

MB = 2**20
ODD_NAME = 'a"} or vector(1) #\\'


def lines(name, labels, times, values):
    """One series in OpenMetrics. A NaN is a scrape that did not happen."""
    series = (
        name + "{" + ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items()) + "}"
    )
    for time, value in zip(
        times.tolist(), np.broadcast_to(values, times.shape).tolist(), strict=True
    ):
        if value == value:
            yield f"{series} {value!r} {time:.3f}"


class Scene:
    """Times are seconds before `end`, which is on no round number. Scrapes are 30 s apart."""

    def __init__(self, now):
        self.end = now // 300 * 300 - 3600 + 137
        self.t = np.arange(-7200.0, 1, 30) - 11
        self.polled = (self.t + 70) // 300 * 300 - 70  # When Ceilometer had last polled.
        self.now = now
        self.lines = []
        self.add_hosts()
        self.add_ceilometer()
        self.add_libvirt()
        self.add("requests_total", {"pool": "a"}, 5 * (self.t + 8000))
        self.add("requests_total", {"pool": "b"}, 7 * (self.t + 8000))
        self.add("queue", {}, self.t + 8000)
        self.add_present()

    def window(self, samples=6, interval=300):
        return Window(datetime.fromtimestamp(self.end, timezone.utc), interval, samples)

    def add(self, name, labels, values, only=True):
        self.lines += lines(name, labels, self.end + self.t, np.where(only, values, np.nan))

    def add_host(self, name, idle_s, only=True, label="fqdn", job="node"):
        labels = {label: name, "job": job}
        for cpu in "01":
            self.add("node_cpu_seconds_total", labels | {"cpu": cpu, "mode": "idle"}, idle_s, only)
            self.add("node_cpu_seconds_total", labels | {"cpu": cpu, "mode": "user"}, 1, only)
        self.add("node_memory_MemTotal_bytes", labels, 16384 * MB, only)
        self.add("node_memory_MemAvailable_bytes", labels, 12288 * MB, only)

    def add_hosts(self):
        t = self.t
        quarter_busy = 1e6 + 0.75 * t
        for name in ("steady.example.org", "twin.a.org", "twin.b.org", "short", ODD_NAME):
            self.add_host(name, quarter_busy)
        self.add_host("steady.example.org", quarter_busy, job="scraped twice")
        self.add_host("labelled", quarter_busy, label="node")
        self.add_host("heated", 1e6 + np.minimum(t, -300))
        self.add_host("silent", quarter_busy, only=t < -800)
        self.add_host("rebooted", np.where(t < -750, quarter_busy, 0.75 * (t + 750)))

    def add_server(self, uuid, cpu_s, memory_mb=1000, only=True, host="a"):
        labels = {"resource": uuid, "vm_instance": host}
        self.add("ceilometer_cpu", labels, cpu_s * 1e9, only)
        self.add("ceilometer_memory_usage", labels, memory_mb, only)

    def add_ceilometer(self):
        t, polled = self.t, self.polled
        two_cores = 2 * (polled + 9000)
        self.add_server("steady", two_cores, 3000 + polled / 10)
        self.add_server("sparse", two_cores, only=np.diff(polled, prepend=0) != 0)
        self.add_server("no-balloon", two_cores, np.nan)
        self.add_server("rebooted", np.where(polled < -800, two_cores, 2 * (polled + 800)))
        self.add_server("deleted", two_cores, only=t < -900)
        stalled = (polled > -1200) & (polled < -600)
        self.add_server("stalled", np.where(stalled, 2 * (9000 - 1270), two_cores))
        # The old host's exporter goes on repeating its last poll.
        self.add_server("moved", np.minimum(two_cores, 2 * (9000 - 970)), 4000)
        self.add_server("moved", polled + 900, 1070 + polled, only=polled > -900, host="b")

    def add_domain(self, uuid, info, label, only=True, instance="a:9177", usable_mb=3072):
        labels = {"domain": f"instance-{uuid}", "instance": instance}
        self.add(info, labels | {label: uuid}, 1, only)
        self.add("libvirt_domain_info_cpu_time_seconds_total", labels, 1.5 * (self.t + 9000), only)
        total_mb = 4096 if usable_mb else 0
        self.add("libvirt_domain_memory_stats_available_bytes", labels, total_mb * MB, only)
        self.add("libvirt_domain_memory_stats_usable_bytes", labels, usable_mb * MB, only)

    def add_libvirt(self):
        inovex = ("libvirt_domain_openstack_info", "instance_id")
        self.add_domain("steady", *inovex)
        self.add_domain("other-exporter", "libvirt_domain_info_meta", "uuid")
        self.add_domain("no-balloon", *inovex, usable_mb=0)
        self.add_domain("moved", *inovex, only=self.t < -750)
        self.add_domain("moved", *inovex, only=self.t > -780, instance="b:9177")

    def add_present(self):
        """The scheduler reads by Prometheus's clock, so these run on while the tests do."""
        self.end, end = self.now, self.end
        self.t = t = np.arange(-600.0, 3600, 30)
        for name in ("plain", "huge"):
            self.add_host(name, 1e6 + 0.4 * t)
        host = {"fqdn": "huge", "job": "node"}
        self.add("node_memory_HugePages_Free", host, 512)
        self.add("node_memory_Hugepagesize_bytes", host, 2 * MB)
        for device, busy in (("sda", 0.1), ("sdb", 0.3)):
            self.add("node_disk_io_time_seconds_total", host | {"device": device}, busy * (t + 600))
        for device, speed in (("eno1", 1000), ("eno2", -1), ("tap1", 1)):
            nic = host | {"device": device}
            self.add("node_network_speed_bytes", nic, speed)
            self.add("node_network_receive_bytes_total", nic, 100 * (t + 600))
            self.add("node_network_transmit_bytes_total", nic, 200 * (t + 600))
        self.end = end

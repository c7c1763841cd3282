import json

import numpy as np

import dsm
from dsm.core.loss import hosts_without_destination
from dsm.core.state import CloudState
from tests.unit.simulation.base import Command, cloud, host, server

BIG = {"id": "1", "name": "big", "vcpus": 2, "memory_mb": 32768}


def two_zones():
    """Each host has 24 GB of 64 free, so a big server fits nowhere."""
    hosts = [
        host(n, 1, zone=z, open_aggregates=[f"<{n}>"]) for n, z in zip("abc", "eew", strict=True)
    ]
    servers = [server(f"{n}{i}", n, 0.5, memory_mb=20480) for n in "abc" for i in range(2)]
    for one in servers[4:]:
        one["zone"] = "w"
    return cloud(hosts, servers, flavors=[BIG])


class CapacityTest(Command):
    def capacity(self, data, *options):
        result = self.invoke("capacity", self.saved(data), "--json", *options)
        answer = json.loads(result.stdout)
        self.assertEqual(3 if answer["alarms"] else 0, result.exit_code)
        return answer

    def test_what_fits_now_and_with_moves(self):
        answer = self.capacity(two_zones())
        fits = {f["place"]: (f["by_allocation"], f["at_most_with_moves"]) for f in answer["fits"]}
        self.assertEqual(
            [(0, 2), (0, 1), (0, 0)], [fits[p] for p in ("the cloud", "zone e", "zone w")]
        )
        self.assertEqual("MEMORY_MB", answer["fits"][0]["allocation_limit"])
        self.assertEqual(["too_few_fit"], [alarm["code"] for alarm in answer["alarms"]])
        self.assertEqual([], self.capacity(two_zones(), "--at-least=0")["alarms"])

    def test_load_limits_before_allocation_does(self):
        small = BIG | {"memory_mb": 512}
        data = cloud([host("a", 9), host("b", 9)], [server("s", "a", 4)], flavors=[small])
        (fit,) = self.capacity(data)["fits"]
        self.assertEqual(
            (38, 0, "CPU use"), (fit["by_allocation"], fit["by_load"], fit["load_limit"])
        )

    def test_a_loss(self):
        loss = self.capacity(two_zones(), "--lose=a")["loss"]
        self.assertEqual((2, []), (loss["restarted"], loss["stranded"]))
        self.assertAlmostEqual(0.15, loss["use"][0]["cpu_after"])
        for name in ("w", "<c>", "c"):
            loss = self.capacity(two_zones(), "--lose", name)["loss"]
            self.assertCountEqual(["c0", "c1"], [one["server"] for one in loss["stranded"]])
        self.assert_refused("no host, zone or", "capacity", self.saved(two_zones()), "--lose=z")

    def test_each_stranded_server_has_its_own_cause(self):
        data = two_zones()
        data["hosts"][2]["traits"] = ["CUSTOM_FAST"]
        data["servers"][5] |= {"zone": None, "required_traits": ["CUSTOM_FAST"]}
        stranded = self.capacity(data, "--lose=c")["loss"]["stranded"]
        first, second = (one["reason"]["details"]["causes"][0]["code"] for one in stranded)
        self.assertNotEqual(first, second)

    def test_only_a_steady_rise_is_growth(self):
        def days_left(*daily_cores):
            data = cloud([host("a", cpu=np.repeat(daily_cores, 24).tolist())], [], interval=3600)
            return [round(one["days_left"]) for one in self.capacity(data)["growth"]]

        self.assertEqual([20], days_left(2.8, 3, 3.2, 3.4, 3.6, 3.8, 4))
        self.assertEqual([], days_left(1, 1, 4, 4, 4, 4, 4))
        self.assertEqual([], days_left(4, 4, 4, 4, 4, 4, 4))
        self.assertEqual([], days_left(3.6, 3.8, 4))

    def test_the_table_and_the_report_keep_names_as_text(self):
        page = self.folder / "capacity.html"
        result = self.invoke("capacity", self.saved(two_zones()), "--lose=w", "--report", page)
        self.assertRegex(result.stdout, r"(?s)would strand c.*aggregate <a>.*not in zone w")
        self.assertIn("aggregate &lt;a&gt;", page.read_text())

    def test_an_empty_cloud(self):
        self.assertEqual(
            [0], [f["by_load"] for f in self.capacity(cloud([], [], flavors=[BIG]))["fits"]]
        )

    def test_hosts_without_destination(self):
        data = two_zones()
        self.assertEqual(
            ["c"], [*hosts_without_destination(CloudState(dsm.Snapshot.from_dict(data)))]
        )


class ExplainTest(Command):
    def explain(self, specs):
        data = cloud([host("a", 1)], [], flavors=[BIG | {"extra_specs": specs}])
        return self.output("explain", self.saved(data), "--flavor=big")

    def test_no_host_is_promised_while_a_spec_is_ignored(self):
        self.assertIn("It would go to a", self.explain({"quota:cpu_shares": "9"}))
        self.assertIn("it is 1 short of VGPU", self.explain({"resources:VGPU": "1"}))
        for key in ("pci_passthrough:alias", "hw:mem_page_size", "accel:device_profile", "ssd"):
            self.assertRegex(self.explain({key: "x"}), f"^DSM cannot judge {key}")

    def test_a_failed_boot_gets_its_shortfall(self):
        data = two_zones()
        data["servers"].append(server("x", None, state="error", memory_mb=32768))
        data["failed_boots"] = [{"server": "x", "time": data["time"]}]
        text = self.output("explain", self.saved(data), "--server=x")
        self.assertRegex(text, "Nova found no host for x.*8,192 short of MEMORY_MB")

    def test_cautions_stand_apart_from_novas_rules(self):
        data = two_zones()
        data["hosts"][2]["cpu_features"] = ["avx"]
        answer = json.loads(self.output("explain", self.saved(data), "--server=c0", "--json"))
        self.assertEqual((1, 1), (len(answer["refusals"]["a"]), len(answer["cautions"]["a"])))

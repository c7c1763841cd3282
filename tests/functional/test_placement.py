"""Where Nova puts new servers, with DSM's sample configuration and without."""

from keystoneauth1.exceptions import BadRequest

from dsm_sandbox import cleanup
from dsm_sandbox.processes import SandboxError, wait_for
from dsm_sandbox.settings import like_hosts
from dsm_sandbox.world import Fault
from tests.functional.base import SandboxTestCase

HOSTS = [host.name for host in like_hosts(4)]
HOT, *COOL = HOSTS


class PlacementTestCase(SandboxTestCase):
    def heat_the_emptiest_host(self):
        for host in COOL:
            self.cloud.boot(flavor="large", host=host)
        self.world.set_load(HOT, cpu=0.95)

    def boot(self, count=1, **fields):
        return [self.cloud.host_of(self.cloud.boot(**fields)) for _ in range(count)]


class StockNova(PlacementTestCase):
    dsm = False

    def test_picks_a_hot_host_that_has_the_fewest_allocations(self):
        self.heat_the_emptiest_host()
        self.assertEqual([HOT], self.boot())


class Dsm(PlacementTestCase):
    def measure(self):
        """Only a new scheduler is certain to have read the present load."""
        self.sandbox.restart("nova-scheduler")

    def test_a_hot_host_that_has_the_fewest_allocations_gets_no_server(self):
        self.heat_the_emptiest_host()
        # It would be the first choice of packing, were it not hot.
        self.world.set_load(HOT, cpu=0.95, memory=0.4)
        self.measure()
        chosen = self.boot(3)
        self.assertNotIn(HOT, chosen)

        with self.subTest("unless the request names it"):
            server = self.cloud.boot(host=HOT)
            self.assertEqual(HOT, self.cloud.host_of(server))

        with self.subTest("or a request for several needs it"):
            group = self.cloud.group("anti-affinity")
            self.cloud.boot(group=group, min_count=4, max_count=4)
            members = self.cloud.compute.get(f"/os-server-groups/{group}").json()["server_group"]
            hosts = [self.cloud.wait(id)["OS-EXT-SRV-ATTR:host"] for id in members["members"]]
            self.assertCountEqual(HOSTS, hosts)

    def test_packs_beside_novas_weighers_and_obeys_soft_groups_and_aggregates(self):
        self.world.set_load("compute-3", cpu=0.2, memory=0.2)
        self.measure()
        self.assertEqual(["compute-3"] * 2, self.boot(2, flavor="small"))

        apart = self.cloud.group("soft-anti-affinity")
        self.assertEqual(2, len(set(self.boot(2, flavor="small", group=apart))))

        together = self.cloud.group("soft-affinity")
        self.cloud.boot(flavor="small", host="compute-1", group=together)
        self.assertEqual(["compute-1"], self.boot(flavor="small", group=together))

        self.cloud.aggregate("careful", ["compute-3"], metadata={"dsm:cpu_limit": "0.1"})
        # The scheduler hears of the aggregate by a cast.
        wait_for(lambda: self.boot(flavor="small") != ["compute-3"], "the limit to hold", 60)

    def test_a_hot_cloud_still_boots_rebuilds_resizes_and_evacuates(self):
        for host in HOSTS:
            self.world.set_load(host, cpu=0.85 if host == "compute-2" else 0.99)
        self.measure()
        server = self.cloud.boot(flavor="small")
        self.assertEqual("compute-2", self.cloud.host_of(server))

        self.cloud.act(server, "resize", {"flavorRef": "medium"})
        self.cloud.wait(server, "VERIFY_RESIZE")
        self.cloud.act(server, "confirmResize")
        self.assertEqual("medium", self.cloud.wait(server)["flavor"]["original_name"])
        self.assertEqual("compute-2", self.cloud.host_of(server))

        self.cloud.act(server, "rebuild", {"imageRef": self.cloud.image_id})
        self.cloud.wait(server)

        # Nova will not mark the host up again while the evacuation's record stands.
        self.addCleanup(cleanup.clear_servers, self.cloud)
        self.sandbox.fail_host("compute-2")
        self.cloud.act(server, "evacuate", {})
        self.cloud.wait(server, "SHUTOFF")
        self.assertNotEqual("compute-2", self.cloud.host_of(server))

    def test_an_empty_host_that_fails_every_build_fails_no_boot(self):
        broken, *working = HOSTS
        for host in working:
            self.world.set_load(host, cpu=0.9)
        self.world.inject(Fault.SPAWN_FAILS, broken)
        self.addCleanup(self.cloud.boot, host=broken)  # Only a success clears Nova's count.
        self.addCleanup(self.world.repair, Fault.SPAWN_FAILS, broken)
        self.measure()
        self.assertLessEqual(set(self.boot(2, flavor="small")), set(working))

    def test_a_cloud_out_of_memory_refuses_and_a_blind_one_does_not(self):
        for host in HOSTS:
            self.world.set_load(host, memory=0.99)
        self.measure()
        with self.assertRaisesRegex(SandboxError, "No valid host"):
            self.boot()
        self.world.inject(Fault.TELEMETRY_DOWN)
        self.measure()
        self.assertIn(self.boot()[0], HOSTS)

    def test_the_api_validates_a_flavors_weights(self):
        self.cloud.flavor("database", 2, 4096, extra_specs={"dsm:disk_weight": "2.5"})
        for mistake in {"dsm:disk_weight": "lots"}, {"dsm:disc_weight": "1"}:
            with self.subTest(mistake), self.assertRaises(BadRequest):
                self.cloud.compute.post(
                    "/flavors/database/os-extra_specs", json={"extra_specs": mistake}
                )

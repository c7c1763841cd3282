import unittest

from dsm.core.state import CloudState
from tests.unit.openstack.documents import inventory, node, server, snapshot_of


class AggregatesTest(unittest.TestCase):
    def destinations(self, aggregates, document=None, **options):
        """Of a server on host a. `aggregates` gives each one's hosts and metadata."""
        nodes = [
            node(host, {name: data for name, (hosts, data) in aggregates.items() if host in hosts})
            for host in "abcd"
        ]
        cloud = CloudState(snapshot_of(inventory(nodes, [document or server()], **options)))
        (self.server,) = cloud.snapshot.servers
        allowed = cloud.allowed(self.server, cloud.all_hosts)
        return "".join(host for host, passes in zip("abcd", allowed, strict=True) if passes)

    def test_labels_bind_nothing(self):
        labels = {
            "zone": ("abcd", {"availability_zone": "nova"}),
            "new": ("ab", {"generation": "2", "ram_weight_multiplier": "2", "dsm:policy": "pack"}),
            "rack-1": ("a", {}),
        }
        self.assertEqual("bcd", self.destinations(labels))
        self.assertEqual("b", self.destinations(labels, closed_aggregates="n*"))

    def test_what_dsm_cannot_follow_keeps_servers_in_and_out(self):
        for name, metadata in (
            ("odd", {"licence": "oracle"}),
            ("calm", {"dsm:cpu_limit": "0.5"}),
            ("Neutron segment id 7", {}),
        ):
            self.assertEqual("b", self.destinations({name: ("ab", metadata)}))
            self.assertEqual("d", self.destinations({name: ("bc", metadata)}))
            self.assertEqual(
                "bcd", self.destinations({name: ("bc", metadata)}, ignored_aggregates="*")
            )

    def test_extra_specs_bind_only_the_flavors_that_have_them(self):
        tiers = {"gold": ("ab", {"tier": "3"}), "tin": ("c", {"tier": "1, 2"})}
        for wanted, hosts in (("3", "b"), (">= 2", "bc"), ("<or> 1 <or> 3", "bc")):
            document = server(specs={"aggregate_instance_extra_specs:tier": wanted})
            self.assertEqual(hosts, self.destinations(tiers, document))
        self.assertEqual("bcd", self.destinations(tiers, server(specs={"tier": "unheard of"})))

    def test_tenants_are_pooled_over_a_hosts_aggregates(self):
        theirs = {"theirs": ("abc", {"filter_tenant_id": "x, y"})}
        ours = {"ours": ("ab", {"filter_tenant_id_2": "project"})}
        self.assertEqual("b", self.destinations(theirs | ours))
        self.assertEqual("d", self.destinations({"theirs": ("bc", {"filter_tenant_id": "x"})}))

    def test_flavor_names_image_properties_and_isolating_traits(self):
        rules = {
            "small": ("b", {"instance_type": "tiny,small"}),
            "windows": ("c", {"os_type": "windows"}),
            "isolated": ("d", {"trait:CUSTOM_X": "required"}),
        }
        self.assertEqual("c", self.destinations(rules))
        self.assertEqual("", self.destinations(rules, server(properties={"os_type": "linux"})))

    def test_an_unreadable_image_passes_only_what_its_host_asks_too(self):
        systems = {"windows": ("ab", {"os_type": "windows"}), "linux": ("c", {"os_type": "linux"})}
        self.assertEqual("bd", self.destinations(systems, server(image=""), image=None))

    def test_a_rule_that_its_own_host_breaks_is_left_to_nova(self):
        self.assertEqual("bcd", self.destinations({"x": ("ab", {"filter_tenant_id": "x"})}))
        self.assertTrue(self.server.needs_scheduler)
        fast = {"fast": ("b", {"ssd": "true"})}
        self.assertEqual("bcd", self.destinations(fast, server(specs={"ssd": "true"})))
        self.assertTrue(self.server.needs_scheduler)

    def test_capabilities_are_matched_as_far_as_the_api_shows_them(self):
        for key, wanted, hosts in (
            ("cpu_info:features", "<all-in> avx", "bcd"),
            ("cpu_info:vendor", "AMD", ""),
            ("cpu_info:vendor", ">= 4", ""),
            ("hypervisor_hostname", "<or> a.example.org <or> c.example.org", "c"),
            ("free_ram_mb", ">= 4096", "bcd"),
        ):
            document = server(specs={f"capabilities:{key}": wanted})
            self.assertEqual(hosts, self.destinations({}, document))

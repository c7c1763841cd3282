import unittest

from dsm_docker.node.engine import new_config, with_addresses
from dsm_docker.records import ContainerRequest

MAC = "02:42:0a:4d:00:02"
REQUEST = ContainerRequest(
    id="a" * 32,
    name="web",
    image="lab",
    network="fabric",
    cpus=1,
    memory_mb=64,
    address="10.77.0.2",
    mac=MAC,
)


class AddressesTest(unittest.TestCase):
    def test_the_mac_goes_where_the_daemon_takes_it(self):
        from_an_older_node = new_config(REQUEST) | {"MacAddress": MAC}
        for version, top, endpoint in ("1.41", MAC, None), ("1.44", None, MAC), ("1.52", None, MAC):
            for given in new_config(REQUEST), from_an_older_node:
                config = with_addresses(given, REQUEST, version)
                own = config["NetworkingConfig"]["EndpointsConfig"]["fabric"]
                self.assertEqual((top, endpoint), (config.get("MacAddress"), own.get("MacAddress")))

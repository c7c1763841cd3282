"""Images from a real Glance and addresses from a real Neutron."""

from tests.functional.base import shared_sandbox
from tests.integration.docker.base import NodesTestCase
from tests.integration.docker.daemons import GATEWAY, IMAGE, NETWORK, SUBNET


class OpenStackTest(NodesTestCase):
    def setUp(self):
        super().setUp()
        sandbox = shared_sandbox()
        self.glance, self.neutron = sandbox.cloud.image, sandbox.cloud.network
        self.environment |= sandbox.environment

    def upload(self, name, content, container_format="docker"):
        fields = {"name": name, "disk_format": "raw", "container_format": container_format}
        image = self.glance.post("/images", json=fields).json()
        self.addCleanup(self.glance.delete, f"/images/{image['id']}")
        headers = {"Content-Type": "application/octet-stream"}
        self.glance.put(f"/images/{image['id']}/file", data=content, headers=headers)

    def add_network(self):
        network = self.neutron.post("/networks", json={"network": {"name": "provider"}})
        id = network.json()["network"]["id"]
        self.addCleanup(self.neutron.delete, f"/networks/{id}")
        subnet = {"network_id": id, "cidr": SUBNET, "gateway_ip": GATEWAY, "ip_version": 4}
        self.neutron.post("/subnets", json={"subnet": subnet})
        # Docker allows a subnet and an uplink to one network, so this takes the other's place.
        daemon = self.agents["node1"].daemon
        daemon.client.api.remove_network(NETWORK)
        self.addCleanup(daemon.add_network, NETWORK)
        self.addCleanup(daemon.add_network("provider", {"dsm.neutron": "provider"}).remove)
        self.addCleanup(daemon.clear)

    def ports(self):
        return self.neutron.get("/ports?device_owner=dsm:container").json()["ports"]

    def test_the_image_comes_from_glance(self):
        client = self.agents["node1"].daemon.client
        seed = client.containers.create(IMAGE, "true", network="none")
        image = seed.commit(changes="ENV FROM=glance")
        self.upload("web", b"".join(image.save()))
        client.images.remove(image.id)
        self.start("web", image="web", only="node2")
        self.assertEqual(b"glance\n", self.in_docker("web").exec_run("sh -c 'echo $FROM'").output)

    def test_an_image_of_another_kind_is_refused(self):
        self.upload("disk", bytes(4096), "bare")
        self.upload("junk", b"not a tar" * 500)
        self.assertIn("container format bare", self.start("web", image="disk", status=1))
        self.assertIn(
            "not an archive from `docker save`", self.start("web", image="junk", status=1)
        )
        self.assertIn("No node has image", self.start("web", image="absent", status=1))

    def test_the_address_comes_from_a_port_that_lives_as_long_as_the_container(self):
        self.add_network()
        self.start("broken", "no-such-program", network="provider", status=1)
        self.assertEqual([], self.ports())

        script = "cp /sys/class/net/eth0/address /mac; httpd -f -h /"
        web = self.start("web", "sh", "-c", script, network="provider")
        (port,) = self.ports()
        self.assertEqual((web["id"], web["port"]), (port["device_id"], port["id"]))
        answer = self.eventually(lambda: self.rig.fetch(port["fixed_ips"][0]["ip_address"], "mac"))
        self.assertEqual(port["mac_address"], answer.strip())

        credentials, self.environment = self.environment, self.rig.environment
        self.assertIn("Set OS_CLOUD", self.start("other", network="provider", status=1))
        self.assertIn("Set OS_CLOUD", self.dsm("rm", "web", status=1))
        self.assertEqual({"node1": "running"}, self.copies("web"))
        self.environment = credentials
        self.dsm("rm", "web")
        self.assertEqual([], self.ports())

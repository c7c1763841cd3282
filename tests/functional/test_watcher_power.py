"""Powering parked hosts off and on, through a stand-in for Ironic."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.functional.audits import EAGER, AuditTestCase

MASAKARI = "Masakari detected host failed."
VERSIONS = {"min_version": "1.1", "version": "1.90"}


class Ironic(BaseHTTPRequestHandler):
    """Stands in for the machines' power switches. `server.nodes` holds them by UUID."""

    def do_GET(self):
        nodes, name = self.server.nodes, self.path.partition("?")[0].rstrip("/").rpartition("/")[2]
        link = {"rel": "self", "href": f"http://127.0.0.1:{self.server.server_port}/v1/"}
        version = {"id": "v1", "status": "CURRENT", "links": [link], **VERSIONS}
        listing = {"nodes": list(nodes.values())} if name == "detail" else {"versions": [version]}
        self.answer(200, nodes.get(name, listing))

    def do_PUT(self):
        node = self.server.nodes[self.path.split("/")[3]]
        body = self.rfile.read(int(self.headers["Content-Length"]))
        node["power_state"] = json.loads(body)["target"]
        self.server.switches[node["power_state"]](node["name"])
        self.answer(202, {})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class IronicTestCase(AuditTestCase):
    def start_ironic(self, *hosts):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Ironic)
        server.nodes = {
            node["id"]: {
                "uuid": node["id"],
                "name": node["hypervisor_hostname"],
                "power_state": "power on",
                "extra": {"compute_node_id": node["id"]},
            }
            for node in self.cloud.compute.get("/os-hypervisors").json()["hypervisors"]
            if node["hypervisor_hostname"] in hosts
        }
        server.switches = {
            "soft power off": self.sandbox.fail_host,
            "power on": self.sandbox.recover_host,
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)

        keystone = self.cloud.identity
        service = keystone.post("/services", json={"service": {"type": "baremetal"}}).json()
        self.addCleanup(keystone.delete, f"/services/{service['service']['id']}")
        url = f"http://127.0.0.1:{server.server_port}"
        endpoint = {"service_id": service["service"]["id"], "interface": "public", "url": url}
        keystone.post("/endpoints", json={"endpoint": endpoint | {"region_id": "RegionOne"}})
        return server


class PowerTest(IronicTestCase):
    watcher_conf = {"dsm_inventory": {"power_off_aggregates": "switch*"}}

    def test_a_parked_host_is_powered_off_and_on_again_for_a_hot_one(self):
        ironic = self.start_ironic("compute-2")
        self.cloud.aggregate("switchable", ["compute-2", "compute-3"])
        self.scatter()
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        self.cloud.apply(plan)

        (node,) = ironic.nodes.values()
        self.assertEqual("soft power off", node["power_state"])
        self.assertIn("powered off", self.cloud.services()["compute-2"]["disabled_reason"])
        unknown = self.steps(plan)["park", "compute-3"]
        self.assertIn("no machine for compute-3", unknown["status_message"])
        self.assertEqual({"compute-2", "compute-4"}, self.disabled_hosts())
        self.assertNotIn("powered off", self.cloud.services()["compute-4"]["disabled_reason"])

        self.cloud.set_service("compute-2", status="disabled", disabled_reason=MASAKARI)
        self.cloud.set_service("compute-4", status="disabled", disabled_reason=MASAKARI)
        self.cloud.set_service("compute-3", status="disabled")
        self.world.set_load("compute-2", cpu=None, memory=None)
        server = self.cloud.boot("busy", "large", host="compute-1", cpu=0.95)
        self.world.set_load("compute-1", cpu=0.5, memory=0.1)
        plan = self.cloud.apply(self.cloud.audit("dsm_consolidate"))

        done = {("wake", "compute-2"): "SUCCEEDED", ("migrate", server): "SUCCEEDED"}
        self.assertEqual(done, self.states(plan))
        self.assertEqual("power on", node["power_state"])
        self.assertEqual("compute-2", self.cloud.host_of(server))
        traits = self.cloud.placement.get("/traits?name=startswith:CUSTOM_DSM_POWERED").json()
        self.assertEqual([], traits["traits"])

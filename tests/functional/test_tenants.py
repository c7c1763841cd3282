"""Whatever Nova accepts from a member may set aside only that member's own servers."""

import contextlib
import json
import random

from keystoneauth1.exceptions import HttpError
from oslo_config import cfg

import dsm
from dsm.core.model.plan import Migrate
from dsm.core.reasons import Rule
from dsm.core.state import CloudState
from dsm.openstack import options
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import read_inventory
from dsm.report.anonymize import anonymized
from dsm_sandbox.processes import wait_for
from tests.functional.audits import AuditTestCase
from tests.unit.openstack.documents import snapshot_of

WHY = Rule.STATED(text="")

TEXTS = ("caf\udce9", "\\udce9", "{0}{x}%s", "", "\x1b[2J\n", "\U0001f600", "9" * 200, "²", "-1")
VALUES = (*TEXTS, 10**30, float("nan"), None, True, [], ["a", "\ud83d"], {"a": {}})
LIMITS = (10**20, "0", "9" * 4000, "9" * 5000, 1)
HINTS = ("note", "query", "same_host", "different_host", "different_cell", *TEXTS)
IMAGE_KEYS = ("trait:CUSTOM_NONE", "trait:", "resources:VCPU", "os_distro", "hw_cpu_realtime_mask")


class TenantTest(AuditTestCase):
    def setUp(self):
        super().setUp()
        self.tenant, self.dice = self.cloud.project("tenant", role="member"), random.Random(15)
        self.bystander = self.heat("compute-1")

    def read(self):
        settings = options.register(cfg.ConfigOpts())
        return snapshot_of(read_inventory(Cloud.connect(self.cloud.session), settings))

    def offer(self, api, path, body):
        """What the service made of it, or None if it was refused."""
        with contextlib.suppress(HttpError):
            return api.post(path, json=body).json()
        return None

    def boot(self, hints, image=None, **fields):
        server = {"name": "odd", "flavorRef": "small", "networks": "none", **fields}
        server["imageRef"] = image or self.cloud.image_id
        reply = self.offer(
            self.tenant.compute, "/servers", {"server": server, "os:scheduler_hints": hints}
        )
        return reply and reply["server"]["id"]

    def odd_groups(self):
        for limit in LIMITS:
            group = {
                "name": "g",
                "policy": "anti-affinity",
                "rules": {"max_server_per_host": limit},
            }
            if reply := self.offer(
                self.tenant.compute, "/os-server-groups", {"server_group": group}
            ):
                yield reply["server_group"]["id"]

    def odd_image(self):
        properties = {key: self.dice.choice((*TEXTS[1:], "required")) for key in IMAGE_KEYS}
        body = {"disk_format": "raw", "container_format": "bare", "min_ram": 1, **properties}
        if image := self.offer(self.tenant.image, "/images", body):
            binary = {"Content-Type": "application/octet-stream"}
            self.tenant.image.put(f"/images/{image['id']}/file", data=bytes(8), headers=binary)
        return image and image["id"]

    def test_odd_servers_groups_and_images(self):
        dice = self.dice
        hints = [
            {"note": "caf\udce9", "same_host": self.bystander, "different_host": self.bystander}
        ]
        hints += [{"group": group} for group in self.odd_groups()]
        hints += [{dice.choice(HINTS): dice.choice(VALUES)} for _ in range(6)]
        images = [None, self.odd_image()]
        servers = [
            self.boot(
                one,
                dice.choice(images) if n else None,
                metadata={"optimize": dice.choice(("1", *TEXTS[1:]))},
            )
            for n, one in enumerate(hints)
        ]
        wait_for(lambda: all(s["status"] != "BUILD" for s in self.cloud.servers()), "the builds")
        self.assertTrue(servers[0])
        self.assertGreater(len(list(filter(None, servers))), 5)

        stored = json.loads(json.dumps(self.read().to_dict()))
        for document in (stored, anonymized(stored)):
            snapshot = dsm.Snapshot.from_dict(document)
            for strategy in ("balance", "consolidate", "rightsize"):
                json.dumps(dsm.plan(snapshot, strategy).to_dict(), ensure_ascii=False).encode()
        cloud = CloudState(dsm.Snapshot.from_dict(stored))
        for host in ("compute-2", "compute-3", "compute-4"):
            step = Migrate(server=self.bystander, source="compute-1", destination=host, reason=WHY)
            self.assertEqual([], cloud.check(step))

        self.cloud.compute.delete(f"/servers/{servers[0]}")
        self.assertIn(self.bystander, self.moves(self.cloud.audit("dsm_balance")))

    def test_a_reverted_resize_is_no_failure(self):
        server = self.tenant.boot("own", "small", wait=False)
        self.cloud.wait(server)
        self.tenant.act(server, "resize", {"flavorRef": "medium"})
        self.cloud.wait(server, "VERIFY_RESIZE")
        self.tenant.act(server, "revertResize")
        home = self.cloud.wait(server)["OS-EXT-SRV-ATTR:host"]

        there, back = (move for move in self.read().migrations if move.server == server)
        self.assertEqual(("completed", "completed"), (there.status, back.status))
        self.assertEqual((home, home), (there.source, back.destination))

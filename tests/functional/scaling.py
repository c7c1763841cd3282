"""A tenant's service on the sandbox, for the tests of dsm_scale."""

from dsm_sandbox.cloud import HOST
from tests.functional.base import SandboxTestCase

MEMBER_RATE = 10  # With the goals below and no headroom.


class ScalingTestCase(SandboxTestCase):
    def setUp(self):
        super().setUp()
        self.tenant = self.cloud.project("shop", role="member")
        self.project = self.tenant.session.get_project_id()
        self.cloud.grant("watcher", "shop", "admin")

    def service(self, name="web", **fields):
        goals = {"service_rate": 12, "deadline": 0.5, "min": 1, "max": 6, "boot_time": 0}
        return {"name": name, "project": self.project, "tag": name, **goals, **fields}

    def template(self, **fields):
        return {"flavor": "small", "image": self.cloud.image_id, "networks": [], **fields}

    def pool(self, running, shelved, flavor="small", **fields):
        """The ids of the tenant's own servers, the running ones first."""
        fields = fields or {"tags": ["web"]}
        ids = [
            self.tenant.boot(f"web-{n}", flavor, wait=False, **fields)
            for n in range(running + shelved)
        ]
        for server in ids:
            self.cloud.wait(server)
        for server in ids[running:]:
            self.cloud.act(server, "shelve")
        for server in ids[running:]:
            self.cloud.wait(server, "SHELVED_OFFLOADED")
        return ids

    def active(self, tag=None):
        """The host of each active server, by id."""
        servers = [s for s in self.cloud.servers() if tag is None or tag in s["tags"]]
        return {s["id"]: s[HOST] for s in servers if s["status"] == "ACTIVE"}

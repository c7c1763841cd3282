"""What the actions refuse, for servers that the sandbox cannot make."""

import unittest
from unittest import mock

from dsm.openstack.scaling.roster import SERVICE_MARK, TOKEN_MARK
from dsm.openstack.servers import STATE
from dsm_watcher import connection
from dsm_watcher.actions.base import Skip
from dsm_watcher.actions.resize import Resize
from dsm_watcher.actions.start import Start
from dsm_watcher.actions.stop import Stop
from dsm_watcher.verdict import OPT_IN
from tests.unit.openstack import documents
from tests.watcher.test_scale import WEB

LAUNCHED = "OS-SRV-USG:launched_at"
PERSISTENT = {"ephemeral": 0, "extra_specs": {"hw:pmem": "SMALL"}}


class DataIsKeptTest(unittest.TestCase):
    def check(self, kind, step, **fields):
        member = {"tenant_id": "shop", "tags": ["web"], "user_id": "watcher"}
        server = documents.server(**{**member, LAUNCHED: "2020-01-01T00:00:00.000000", **fields})
        cloud = mock.Mock()
        cloud.compute.server.return_value, cloud.compute.servers.return_value = server, [server]
        cloud.compute.session.get_user_id.return_value = "watcher"
        action = kind(config=None)
        action.input_parameters = step
        with mock.patch.object(connection, "cloud", return_value=cloud):
            action.check()

    def test_persistent_memory_is_not_resized(self):
        step = {"server": "s", "vcpus": 1, "memory_mb": 512, "flavor": "a", "previous_flavor": "b"}
        with self.assertRaisesRegex(Skip, "persistent memory"):
            self.check(Resize, step, flavor=PERSISTENT, metadata={OPT_IN: "true"})

    def test_persistent_memory_is_not_shelved(self):
        step = {"service": "web", "definition": {**WEB, "template": None}, "members": 0}
        step |= {"server": "s", "expires": "2100-01-01T00:00:00Z"}
        with self.assertRaisesRegex(Skip, "persistent memory"):
            self.check(Stop, step, flavor=PERSISTENT)

    def test_a_repeated_start_takes_up_a_failed_build_but_no_member_that_has_run(self):
        step = {"service": "web", "definition": WEB, "members": 1, "host": "a", "token": "t"}
        marks = {SERVICE_MARK: "web", TOKEN_MARK: "t"}
        self.check(Start, step, metadata=marks, **{STATE: "error", LAUNCHED: None})
        for state in ("stopped", "paused", "error"):
            with self.subTest(state), self.assertRaisesRegex(Skip, "created already"):
                self.check(Start, step, metadata=marks, **{STATE: state})

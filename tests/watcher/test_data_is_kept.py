"""What the actions refuse, for servers and moments that the sandbox cannot make."""

import unittest
from unittest import mock

from dsm.core.errors import DsmError
from dsm.core.reasons import Fixed, Scaling, Sizing
from dsm.openstack.scaling.membership import SERVICE_MARK, TOKEN_MARK
from dsm.openstack.servers import STATE, as_server
from dsm_watcher import connection, verdict
from dsm_watcher.actions import member, resize
from dsm_watcher.actions.base import Skip
from dsm_watcher.actions.resize import Resize
from dsm_watcher.actions.start import Start
from dsm_watcher.actions.stop import Stop
from dsm_watcher.verdict import OPT_IN
from tests.unit.openstack import documents
from tests.watcher.test_scale import WEB

LAUNCHED = "OS-SRV-USG:launched_at"
RESIZE = {"server": "s", "vcpus": 1, "memory_mb": 512, "flavor": "a", "previous_flavor": "b"}
KEPT = {"hw:pmem": Fixed.PERSISTENT_MEMORY(), "hw:tpm_version": Fixed.VIRTUAL_TPM()}


def read_server(_cloud, document):
    return as_server(document, None, {}, frozenset(), shared_storage=False)


class DataIsKeptTest(unittest.TestCase):
    def action(self, kind, step, specs=(), **fields):
        own = {"tenant_id": "shop", "tags": ["web"], "user_id": "watcher"}
        server = documents.server(**{**own, LAUNCHED: "2020-01-01T00:00:00.000000", **fields})
        server["flavor"] |= {"ephemeral": 0, "extra_specs": dict.fromkeys(specs, "2.0")}
        cloud = mock.Mock()
        self.compute = cloud.compute
        self.compute.server.return_value = server
        self.compute.servers.side_effect = lambda **_: [server]
        self.compute.session.get_user_id.return_value = "watcher"
        for patcher in (
            mock.patch.object(connection, "cloud", return_value=cloud),
            *(mock.patch.object(one, "read_server", read_server) for one in (member, resize)),
        ):
            patcher.start()
            self.addCleanup(patcher.stop)
        action = kind(config=None)
        action.input_parameters = step
        return action

    def refusal(self, *arguments, **fields):
        with self.assertRaises(Skip) as caught:
            self.action(*arguments, **fields).check()
        return caught.exception.args[0]

    def test_what_a_rebuilt_guest_would_lose_is_neither_resized_nor_shelved(self):
        stop = {"service": "web", "definition": {**WEB, "template": None}, "members": 0}
        stop |= {"server": "s", "expires": "2100-01-01T00:00:00Z"}
        for spec, why in KEPT.items():
            for kind, step in ((Resize, RESIZE), (Stop, stop)):
                refusal = self.refusal(kind, step, [spec], metadata={OPT_IN: "true"})
                self.assertEqual(why, refusal.details["why"])

    def test_a_repeated_start_takes_up_a_failed_build_but_no_member_that_has_run(self):
        step = {"service": "web", "definition": WEB, "members": 1, "host": "a", "token": "t"}
        marks = {SERVICE_MARK: "web", TOKEN_MARK: "t"}
        self.action(Start, step, metadata=marks, **{STATE: "error", LAUNCHED: None}).check()
        for state in ("stopped", "paused", "error"):
            refusal = self.refusal(Start, step, metadata=marks, **{STATE: state})
            self.assertEqual(Scaling.MEMBER_CHANGED.code, refusal.code)

    def test_a_resize_that_the_owner_begins_while_dsms_settles_is_left_to_the_owner(self):
        action = self.action(Resize, RESIZE, metadata={OPT_IN: "true"}, **{STATE: "resized"})
        newest = {"migration_type": "resize", "user_id": "watcher", "source_compute": "a"}
        self.compute.migrations.return_value = [newest]
        self.compute.service.return_value = {"forced_down": False, "state": "up"}
        with (
            mock.patch.multiple(
                verdict, _why_on_wrong_host=lambda *_: None, _why_silent=lambda *_: None
            ),
            mock.patch.object(resize.time, "sleep", lambda _: newest.update(user_id="owner")),
            self.assertRaises(DsmError) as caught,
        ):
            action.run()
        self.assertEqual(
            Sizing.NOT_CONFIRMED(why=Sizing.RESIZED_BY_ANOTHER()), *caught.exception.args
        )
        self.assertEqual(["resize"], [call.args[1] for call in self.compute.act.call_args_list])

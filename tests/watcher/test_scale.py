import dataclasses
import unittest

import jsonschema
from watcher.common.utils import StrictDefaultValidatingDraft4Validator

from dsm.core.errors import InvalidInput
from dsm.core.model.records import Settings
from dsm.openstack.scaling.definition import AuditParameters
from dsm_watcher.strategies.scale import Scale, nova_may_choose
from tests.unit.openstack.documents import inventory, node, snapshot_of

TEMPLATE = {"flavor": "small", "image": "debian", "networks": ["front"]}
WEB = {
    "name": "web",
    "project": "shop",
    "tag": "web",
    "haproxy_frontend": "web",
    "service_rate": 20,
    "deadline": 0.25,
    "min": 2,
    "max": 40,
    "template": TEMPLATE,
}


def validate(*services):
    """As Watcher's API does when an audit is created."""
    parameters = {"services": list(services)}
    StrictDefaultValidatingDraft4Validator(Scale.get_schema()).validate(parameters)
    return parameters


class ParametersTest(unittest.TestCase):
    def test_what_watcher_accepts_is_understood(self):
        parameters = AuditParameters.parse(validate(WEB, {**WEB, "name": "api", "template": None}))
        self.assertEqual(
            [s.template and s.template.flavor for s in parameters.services], ["small", None]
        )

    def test_watcher_refuses_a_bad_field_when_the_audit_is_created(self):
        for change in (
            {"dedline": 1},
            {"deadline": 0},
            {"min": -1},
            {"project": "../other"},
            {"haproxy_frontend": 'web"} or up{job="'},
            {"template": {**TEMPLATE, "flavour": "small"}},
            {"template": {"flavor": "small"}},
        ):
            with self.subTest(change), self.assertRaises(jsonschema.ValidationError):
                validate({**WEB, **change})

    def test_fields_that_do_not_go_together_are_refused_with_the_cause(self):
        for services, cause in (
            ([{**WEB, "tag": None}], "needs a `tag`"),
            ([{**WEB, "rate_query": "up"}], "exactly one of"),
            ([{**WEB, "min": 41}], "above `max`"),
            ([{**WEB, "deadline": float("nan")}], "deadline"),
            ([{**WEB, "template": {**TEMPLATE, "image": None}}], "either `image`"),
            ([WEB, WEB], "same name"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(InvalidInput, cause):
                AuditParameters.parse({"services": services})


class FallbackTest(unittest.TestCase):
    def test_nova_chooses_no_host_while_one_is_opted_out(self):
        snapshot = snapshot_of(inventory([node("a", ["secure"]), node("b")], []))
        self.assertTrue(nova_may_choose(snapshot))
        settings = Settings(opt_out_aggregates=("secure",))
        self.assertFalse(nova_may_choose(dataclasses.replace(snapshot, settings=settings)))

"""The sandbox has no Cinder, so requests for members on volumes are put to Nova's own checks."""

import unittest
import uuid

from nova.api.openstack.compute.schemas import servers
from nova.api.validation.validators import _SchemaValidator
from nova.block_device import BlockDeviceDict

from dsm.openstack.scaling.creation import request_body
from dsm.openstack.scaling.definition import Definition, Template

SOURCE = str(uuid.UUID(int=1))
GOALS = {"rate_query": "rate", "service_rate": 20, "deadline": 0.25, "min": 1, "max": 2}


class VolumeTest(unittest.TestCase):
    def test_the_root_is_a_new_volume_that_goes_with_the_member(self):
        service = Definition(name="web", project="shop", tag="web", **GOALS)
        for fields, key in (
            ({"image": SOURCE, "volume_gb": 20}, "image_id"),
            ({"volume_snapshot": SOURCE}, "snapshot_id"),
        ):
            template = Template(flavor="small", networks=(SOURCE,), **fields)
            body = request_body(service, template, "token", "compute-1")
            _SchemaValidator(servers.create_v294).validate(body)
            (mapping,) = body["server"]["block_device_mapping_v2"]
            root = BlockDeviceDict.from_api(mapping, image_uuid_specified=False)
            self.assertEqual((root[key], root["destination_type"]), (SOURCE, "volume"))
            self.assertEqual(root["volume_size"], fields.get("volume_gb"))
            self.assertTrue(root["delete_on_termination"])

"""The APIs of one cloud, as its administrator sees them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from dsm.openstack.api import Api, Document
from dsm.openstack.compute import Compute
from dsm.openstack.placement import Placement

IDS_PER_CALL = 100  # Keeps the address under 8 KB.


class Images(Api):
    name = "Glance"
    service_type = "image"

    def find(self, image_ids: Iterable[str]) -> dict[str, Document]:
        """Those of the images that are neither deleted nor hidden."""
        ids = sorted(image_ids)
        found: dict[str, Document] = {}
        for start in range(0, len(ids), IDS_PER_CALL):
            chosen = "in:" + ",".join(ids[start : start + IDS_PER_CALL])
            query: Document = {"id": chosen, "visibility": "all", "limit": IDS_PER_CALL}
            found |= {image["id"]: image for image in self.pages("/v2/images", "images", **query)}
        return found


class Network(Api):
    name = "Neutron"
    service_type = "network"

    def ports(self, server_id: str) -> list[Document]:
        return list(self.pages("/v2.0/ports", "ports", device_id=server_id))


class Cloud(NamedTuple):
    compute: Compute
    placement: Placement
    images: Images
    network: Network

    @classmethod
    def connect(cls, session: Any, **endpoint: Any) -> "Cloud":
        """From a keystoneauth session, with `interface` and `region_name`. Nothing is sent yet."""
        return cls(
            Compute(session, **endpoint),
            Placement(session, **endpoint),
            Images(session, **endpoint),
            Network(session, **endpoint),
        )

"""The APIs of one cloud, as its administrator sees them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from dsm.openstack.api import Api, Document
from dsm.openstack.compute import Compute
from dsm.openstack.placement import Placement

IDS_PER_CALL = 100  # Keeps the address under 8 KB.

Service = TypeVar("Service", bound=Api)


class Images(Api):
    name = "Glance"
    service_type = "image"

    def find(self, image_ids: Iterable[str]) -> dict[str, Document]:
        """Those of the images that are neither deleted nor hidden."""
        query: Document = {"visibility": "all", "limit": IDS_PER_CALL}
        return {
            image["id"]: image
            for ids in _batches(image_ids)
            for image in self.pages("/v2/images", "images", id=f"in:{','.join(ids)}", **query)
        }


class Volume(NamedTuple):
    encrypted: bool
    image: Document | None  # The properties of the image that it was made from.
    attachments: frozenset[tuple[str, str]]  # Server id and device.


class Volumes(Api):
    name = "Cinder"
    service_type = "block-storage"

    def find(self, volume_ids: Iterable[str]) -> dict[str, Volume]:
        """Those of the volumes that exist. Cinder reads an administrator's filter as Python."""
        return {
            volume["id"]: Volume(
                volume["encrypted"],
                volume.get("volume_image_metadata"),
                frozenset((one["server_id"], one["device"]) for one in volume["attachments"]),
            )
            for ids in _batches(volume_ids)
            for volume in self.pages("/volumes/detail", "volumes", all_tenants=1, id=repr(ids))
        }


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
    volumes: Volumes

    @classmethod
    def connect(cls, session: Any, **endpoint: Any) -> "Cloud":
        """From a keystoneauth session, with `interface` and `region_name`. Nothing is sent yet."""
        return cls(
            Compute(session, **endpoint),
            Placement(session, **endpoint),
            Images(session, **endpoint),
            Network(session, **endpoint),
            Volumes(session, **endpoint),
        )

    def beside_nova(self, service: type[Service], **options: Any) -> Service:
        """A further service, with Nova's credentials, region and interface."""
        endpoint = {**self.compute.endpoint, "endpoint_override": None, **options}
        return service(self.compute.session, **endpoint)


def _batches(ids: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(ids)
    return (ordered[n : n + IDS_PER_CALL] for n in range(0, len(ordered), IDS_PER_CALL))

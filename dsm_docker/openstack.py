"""Images from Glance and addresses from Neutron, with the user's own Keystone credentials."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from typing import Any

from dsm.core.errors import InvalidInput, Unavailable
from dsm_docker.channel import CHUNK_BYTES
from dsm_docker.records import ContainerRequest

DEVICE_OWNER = "dsm:container"


def has_credentials() -> bool:
    return bool(os.environ.get("OS_CLOUD") or os.environ.get("OS_AUTH_URL"))


def find_image(name: str) -> Any:
    with _calling("Glance") as cloud:
        image = cloud.image.find_image(name)
    if image and (image.container_format, image.status) != ("docker", "active"):
        raise InvalidInput(
            f"Glance's image {name} is {image.status}, in container format "
            f"{image.container_format}. It must be active, and `docker`."
        )
    return image


def download(image: Any) -> Iterator[bytes]:
    """Nothing is yielded before the whole has matched its checksum."""
    with tempfile.NamedTemporaryFile() as file:
        with _calling("Glance") as cloud:
            cloud.image.download_image(image, stream=True, output=file.name)
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def create_port(request: ContainerRequest, network: str) -> dict[str, str | None]:
    """The request's `port`, `mac` and `address`."""
    with _calling("Neutron") as cloud:
        port = cloud.network.create_port(
            network_id=cloud.network.find_network(network, ignore_missing=False).id,
            name=request.name,
            device_id=request.id,
            device_owner=DEVICE_OWNER,
        )
    addresses = [ip["ip_address"] for ip in port.fixed_ips if "." in ip["ip_address"]]
    if not addresses:
        delete_port(port.id)
        raise InvalidInput(f"Neutron's network {network} has no IPv4 subnet.")
    return {"port": port.id, "mac": port.mac_address, "address": addresses[0]}


def check_access() -> None:
    with _calling("Neutron") as cloud:
        cloud.authorize()


def delete_port(port: str) -> None:
    with _calling("Neutron") as cloud:
        cloud.network.delete_port(port)


@contextlib.contextmanager
def _calling(service: str) -> Iterator[Any]:
    if not has_credentials():
        raise InvalidInput(f"This needs {service}. Set OS_CLOUD, or source an openrc file.")
    # Imported here, since it takes longer than all the rest of a command.
    from keystoneauth1.exceptions import ClientException
    from openstack.exceptions import SDKException

    try:
        yield _connection()
    except (ClientException, SDKException) as error:
        raise Unavailable(f"The call to {service} failed: {error}") from None


@functools.cache
def _connection() -> Any:
    import openstack

    return openstack.connect(api_timeout=300)

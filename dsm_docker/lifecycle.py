"""Creating a container on the node that RAPD picks, and removing it."""

import contextlib
import ipaddress
import random
from collections.abc import Sequence

import tenacity
from msgspec.structs import replace

from dsm.core.errors import DsmError, InvalidInput, Unavailable
from dsm.core.strategies.containers.hosts import first_host
from dsm_docker import openstack
from dsm_docker.channel import AgentClient
from dsm_docker.cluster import Cluster, as_server
from dsm_docker.records import ContainerRequest, NodeRefusal, NoRoom


class Clash(DsmError):
    """Another request took the same name or address at the same moment."""


@tenacity.retry(
    retry=tenacity.retry_if_exception_type((NoRoom, Clash)),
    stop=tenacity.stop_after_attempt(10),
    wait=tenacity.wait_random_exponential(0.1, max=2),
    reraise=True,
)
def run(
    nodes: Sequence[AgentClient], request: ContainerRequest, mode: str
) -> tuple[str, ContainerRequest]:
    """Returns the node's name, and the request with its address."""
    cluster = Cluster(nodes)
    for holder, other in cluster.containers():
        if other.request.name == request.name:
            clash = Clash if other.state == "created" else InvalidInput  # It may yet back off.
            raise clash(f"{holder} already has a container called {request.name}.")
    chosen = first_host(cluster.snapshot(), as_server(request), mode)
    node = cluster.nodes[chosen]
    image = _bring_image(cluster, node, request.image)
    request = _with_address(cluster, chosen, request)
    try:
        node.call("create", request, image)
        _refuse_clashes(Cluster(nodes), request)
        node.call("start", request.id)
    except BaseException as error:
        _undo(node, request)
        if isinstance(error, NodeRefusal):
            raise type(error)(f"{chosen} could not run {request.name}: {error}") from None
        raise
    return chosen, request


def remove(node: AgentClient, request: ContainerRequest) -> None:
    if request.port:
        openstack.check_access()  # First, since only the container's label knows the port.
    try:
        node.call("remove", request.id)
    except NodeRefusal as error:
        raise NodeRefusal(f"{request.name} was not removed: {error}.") from None
    _free_port(request)


def _bring_image(cluster: Cluster, node: AgentClient, name: str) -> str:
    """From the node itself, another node or Glance, in that order. Returns its name there."""
    for holder in (node, *cluster.nodes.values()):
        if holder.call("has_image", name, returns=bool):
            if holder is not node:
                holder.call("send_image", name, node.address, timeout_s=None)
            return name
    if openstack.has_credentials() and (image := openstack.find_image(name)):
        tag = f"glance/{image.id}"
        if not node.call("has_image", tag, returns=bool):
            node.call("load_image", tag, body=openstack.download(image))
        return tag
    raise InvalidInput(
        f"No node has image {name}. Load it on one, or put it in Glance and set OS_CLOUD."
    )


def _with_address(cluster: Cluster, node: str, request: ContainerRequest) -> ContainerRequest:
    network = cluster.reports[node].networks[request.network]
    if network.neutron:
        return replace(request, **openstack.create_port(request, network.neutron))
    if network.pool is None:
        return request
    # Each daemon knows only its own containers, and would hand an address out twice.
    if cluster.silent:
        raise Unavailable(
            f"A free address on {request.network} cannot be found while a node is silent. "
            f"{cluster.silent[0]} If it is gone for good, take it off the list of nodes."
        )
    used = {*network.reserved, *_taken(cluster, request.network)}
    pool = ipaddress.ip_network(network.pool, strict=False)
    # Drawn from more than are used, so there is a free one if any, and requests at once differ.
    drawn = random.sample(
        range(1, pool.num_addresses - 1), max(min(pool.num_addresses - 2, len(used) + 1), 0)
    )
    address = next((pool[n] for n in drawn if str(pool[n]) not in used), None)
    if address is None:
        raise InvalidInput(f"Network {request.network} has no free address in {pool}.")
    return replace(request, address=str(address), mac=(b"\x02\x42" + address.packed).hex(":"))


def _taken(cluster: Cluster, network: str) -> list[str]:
    ends = (report.networks.get(network) for report in cluster.reports.values())
    return [address for end in ends if end for address in end.taken]


def _refuse_clashes(cluster: Cluster, request: ContainerRequest) -> None:
    """Each request creates and then looks, so of two that clash at least one sees the other."""
    ids = {one.request.id for _, one in cluster.containers() if one.request.name == request.name}
    if ids - {request.id} or _taken(cluster, request.network).count(request.address or "") > 1:
        raise Clash(f"Another container has the name or the address of {request.name}.")


def _undo(node: AgentClient, request: ContainerRequest) -> None:
    try:
        with contextlib.suppress(NodeRefusal):  # It was never created.
            node.call("remove", request.id)
    except Unavailable as error:
        port = f" Its Neutron port, {request.port}, is kept." if request.port else ""
        raise Unavailable(f"{request.name} may have been created.{port} {error}") from None
    _free_port(request)


def _free_port(request: ContainerRequest) -> None:
    if request.port:
        try:
            openstack.delete_port(request.port)
        except Unavailable as error:
            raise Unavailable(
                f"{request.name} is gone, but its port is not. {error} "
                f"Run `openstack port delete {request.port}`."
            ) from None

"""Reasons of the container strategy."""

from dsm.core.reasons.base import Code


class Container(Code):
    """Why a container is limited, moved or left alone."""

    CONTAINER_PEAKS = "Its peaks were {cpus:.2f} CPUs and {memory_mb:,.0f} MB."
    CONTAINER_PRESSES = "It presses on its limits."
    HARD_LIMIT_LOWERED = "Its hard memory limit goes back to its request."
    NODE_CRAMPED = "Its node has no room to raise its limits."
    NODE_BUSY = "Its node is too busy: {why}."
    NODE_PREFERRED = "RAPD packs it there at its measured size."

    CONTAINER_NOT_RUNNING = "Left alone: it is {state}."
    CONTAINER_UNMEASURED = "Left alone: it has no fresh sample."
    CONTAINER_NOT_SHRUNK = "Not shrunk: {why}."
    NO_NODE_HAS_ROOM = "No node has room for {cpus:g} CPUs and {memory_mb:,.0f} MB."
    CONTAINER_NOT_MOVED = "Not moved: {why}."

    # Why it is not moved.
    CONTAINER_COOLDOWN = "it was moved, or a move was tried, within rest_minutes"
    ROUND_FULL = "this round has reached max_migrations"
    LOCAL_VOLUME = "it has a volume at {path}, which is on this node"
    LOCAL_ADDRESS = "its address on {network} is good only on this node; use a macvlan network"
    NETWORKS_CHANGED = "its networks were changed by hand"
    NODE_LACKS = "its node has no {need}"

"""Why a step may not run. Each is a clause about the server or host in question."""

from dsm.core.reasons.base import Code


class Rule(Code):
    # Of a server.
    STATED = "{text}"
    IMMOVABLE = "it is marked immovable"
    UNPLACED = "it is on no host"
    WRONG_STATE = "it is {state}"
    MIGRATING = "it is being migrated"
    SOURCE_DOWN = "its host is down"
    SOURCE_EXCLUDED = "its host is out of scope"
    NOT_ON_SOURCE = "the server is no longer on {host}"
    UNKNOWN = "{name} is no longer listed"
    NOT_A_MEMBER = "the server is no member of {service}"

    # Of a host.
    PARKED = "it is parked"
    NOT_PARKED = "it is not parked"
    DISABLED = "it is disabled"
    IS_DRAINED = "it is drained for maintenance"
    DOWN = "it is down"
    EXCLUDED = "it is out of scope"
    NOT_EMPTY = "it holds {servers}"
    HELD = "Placement holds allocations on it for something else"

    # Nova's rules for a server on a host.
    ALREADY_THERE = "the server is already there"
    NO_ROOM = "it is {short:,g} short of {resource}"
    OUTSIDE_ZONE = "it is not in zone {zone}"
    LACKS_TRAIT = "it lacks trait {trait}"
    FORBIDDEN_TRAIT = "it has forbidden trait {trait}"
    OUTSIDE_AGGREGATE = "it is not in aggregate {aggregates}"
    FORBIDDEN_AGGREGATE = "it is in aggregate {aggregate}, which bars the server"
    OTHER_CELL = "it is in another cell"
    BREAKS_AFFINITY = "it would break an affinity group"
    BREAKS_ANTI_AFFINITY = "it would break an anti-affinity group"

    # DSM's own cautions.
    OTHER_AGGREGATES = "it differs in an aggregate whose meaning DSM cannot tell"
    LACKS_CPU_FEATURES = "its CPU or hypervisor lacks a feature of the present host's"
    CROWDS_SERVICE = "it would leave {service} on too few hosts"
    UNMEASURED = "it has no fresh CPU sample"
    OVERLOADS = "it would use {share:.0%} of its {resource}"
    NEEDED_FOR_RESTART = "{server} could not restart if {hosts} failed"
    NEEDED_FOR_WAITING = "{server} waits for room, as {host} is out of service"
    NEEDED_FOR_BOOT = "no more servers of {vcpus:g} vCPUs and {memory_mb:,g} MB could boot"
    NEEDED_FOR_LOAD = "the rest could not carry the load if {spare_hosts} more failed"


CAUTIONS = frozenset(
    rule.code
    for rule in (
        Rule.OTHER_AGGREGATES,
        Rule.LACKS_CPU_FEATURES,
        Rule.CROWDS_SERVICE,
        Rule.UNMEASURED,
        Rule.OVERLOADS,
    )
)

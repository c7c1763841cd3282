"""Reasons of the strategies that move servers by load."""

from dsm.core.reasons.base import Code


class Move(Code):
    # What is expected of a host.
    LOAD = "{share:.0%} {resource}"
    HOT = "{host} is hot, with {load} expected"
    RISES = "{host} reaches {share:.0%} at about {time} UTC, as on {days} of the last days"
    PEAKS = "{host} would reach {share:.0%} if its servers peaked as in the last {hours} h"

    # Steps.
    RELIEVES = "{cause}."
    MAKES_WAY = "It makes room on {host} for {server}: {cause}."
    DRAINS = "{host} is at {load} and the other hosts can take that, so it is drained."
    DRAINED = "It is drained."
    EMPTY = "It is empty, and not needed as a spare."
    WOKEN_FOR_RELIEF = "{cause}, and no host that is awake can relieve it."
    WOKEN_FOR_ROOM = "Without it, {cause}."
    WOKEN_IN_USE = "It is parked, yet it holds servers."

    # Why a server stays.
    TIED = "its affinity group is there"
    COOLING_DOWN = "it is cooling down after a {status} migration"
    MOVES_ALREADY = "this plan has moved it once"
    NO_SAMPLE = "it has no fresh CPU sample"

    # Notes.
    OUT_OF_SERVICE = "Left alone, as {cause}."
    HOST_SILENT = "{silence}, left alone. Check its exporter and its name in telemetry."
    SERVER_SILENT = "{silence}, left alone."
    STALE = "No {meter} sample for {minutes:.3g} min"
    NEVER_SAMPLED = "No {meter} sample"
    FAILING_DESTINATION = "Moves to it keep failing, so it is sent none for now."
    SPIKE = "Its newest sample is over the threshold, but that may be a spike."
    STAYS_ON_HOT_HOST = "Stays on {host}, which is hot: {cause}."
    LEFT_HOT = "Left at {load}: {cause}."
    NOT_DRAINED = "Not drained: {cause}."
    KEPT_AS_SPARE = "Empty, but not parked: without it, {cause}."
    MANY_HOSTS_DOWN = "Nothing is parked while {hosts} are down with servers on them."
    NONE_TO_SPARE = "None can be parked, with the load that is expected and {spare_hosts} to spare."

    # Why a host stays hot or awake.
    FOREIGN_LOAD = "it is busy with work that belongs to no server"
    NONE_MOVABLE = "none of its servers can move (most often, {cause})"
    OUT_OF_MOVES = "the plan has no moves left, by max_migrations or a budget"
    NO_OTHER_HOST = "no other host accepts servers"
    REFUSED = "{host} is the coolest host for {server}, but {cause}"
    ONLY_SHIFTS = "any move would only shift the overload"
    ONLY_PARKED = "{host} could take {server}, but it is parked"
    COSTS_TOO_MUCH = "{server} could go to {host}, but that would cost more than it gains"
    SERVER_STAYS = "{server} stays, as {cause}"
    NO_SAFE_HOST = "no host can safely take {server}"

    # Answers about one server.
    IT_MOVES = "It moves to {host}: {cause}"
    IT_STAYS = "It stays: {cause}."
    IT_STAYS_ON = "It stays on {host}. {note}"
    OTHERS_ARE_CHEAPER = "other servers relieve {host} at less cost"
    HOST_IS_FINE = "{host}, with {load} expected, is neither hot nor to be drained"

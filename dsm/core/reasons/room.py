"""Reasons of the strategies that empty hosts and make room."""

from dsm.core.reasons.base import Code


class Room(Code):
    # Steps.
    TO_BE_EMPTIED = "It is to be emptied, so it must take no new server."
    POWERED_FOR_WORK = "It is to be worked on, and is switched off."
    EVACUATES = "{host} is being emptied."
    FREES_ROOM = "It helps to make room for {count} of {size}."
    STEPS_ASIDE = "It makes room for the servers of {hosts}."
    MENDS_GROUP = "It shares {host} with its anti-affinity group."
    WOKEN_FOR_BOOT = "{server} has just failed to boot, and no host that is awake would take it."
    WOKEN_TO_RECEIVE = "The hosts that are awake lack the room."

    # Notes.
    LEFT_BEHIND = "Stays on {host}: {cause}."
    RUNS_HOT = "It may run hot, with {load}: no cooler host had room."
    ROOM_ALREADY = "There is room for {count} of {size} already."
    NO_ROOM_MADE = "Nothing is moved, as no room can be made for {count} of {size}: {cause}."
    GROUP_BROKEN = "It shares {host} with its anti-affinity group, but stays: {cause}."
    ROOM_KEPT = "Neither filled nor drained, as room has just been made on it."
    SCHEDULER_MAY_REFUSE = "It asks for more than Placement counts, so Nova may yet refuse it."
    NOT_IN_WAVE = "It cannot go now: {cause}."

    # Alarms of `dsm capacity`.
    TOO_FEW_FIT = "Fewer than {count:,} of {flavors} fit."
    WOULD_STRAND = "The loss would strand {servers}."
    RUNS_OUT = "In {place}, {resource} runs out in {days:,.0f} days."

    # Why there is no room.
    NO_HOST_SERVES = "no other host is in service"
    BETTER_LATER = "a later wave can take it with less heat, or fewer moves"
    NOT_AS_A_GROUP = "no host has room for its whole affinity group"
    OWN_CAUTION = "{cause} (DSM's own caution)"
    NEAREST = "{host} comes nearest, but {causes}"
    NO_PACKING = "the best moves that were found make room for {most:,}, and then {cause}"
    SHORT_IN_ALL = "the hosts are {short:,g} short of {resource} in all"
    TAKES_MORE_MOVES = "it takes {moves:,} moves, which is past max_migrations"
    REFUSED_OR_FULL = "the hosts with room have just refused it, or would run out of memory"
    MOVES_AS_GROUP = (
        "Nova moves no member of an affinity group away from the others. Shelve {servers}, and "
        "unshelve them one by one"
    )

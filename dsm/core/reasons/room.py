"""Reasons of the strategies that empty hosts and make room."""

from dsm.core.reasons.base import Code


class Room(Code):
    # Steps.
    TO_BE_EMPTIED = "It is to be emptied, so it must take no new server."
    BACK_IN_SERVICE = "Its maintenance is over."
    POWERED_FOR_WORK = "It is to be worked on, and is switched off."
    EVACUATES = "{host} is being emptied."
    FREES_ROOM = "It helps to make room for {count} of {size}."
    STEPS_ASIDE = "It makes room for the servers of {hosts}."

    # Notes.
    LEFT_BEHIND = "Stays on {host}: {cause}."
    ROOM_ALREADY = "There is room for {count} of {size} already."
    NO_ROOM_MADE = "Nothing is moved, as no room can be made for {count} of {size}: {cause}."
    NOT_IN_WAVE = "It cannot go now: {cause}."

    # Why there is no room.
    NO_PACKING = "no way was found to fit it, even with other servers moved aside"

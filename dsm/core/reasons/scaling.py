"""Reasons of the scaling strategy."""

from dsm.core.reasons.base import Code


class Scaling(Code):
    """Why members start or stop, or a service is left alone."""

    # Steps.
    BELOW_MINIMUM = "It has {members} of its minimum of {min} members."
    SHORT_OF_MEMBERS = (
        "The rate is {rate:.5g}/s and calls for room for {needed:.5g}/s, but with {members} "
        "running the goal holds only up to {capacity:.5g}/s."
    )
    ROOM_FOR_MEMBER = "{service} needs room for a member."
    ABOVE_MAXIMUM = "{members} members are more than the maximum of {max}."
    SURPLUS_MEMBER = (
        "The rate is {rate:.5g}/s, and without this member the goal holds up to {capacity:.5g}/s."
    )
    LEFT_OVER_MEMBER = "It is left over from a failed build or an unfinished stop."

    # Why no more members start.
    AT_MAXIMUM = "it is at its maximum of {max} members, of which {idle} serve nothing"
    SURGE_UNCONFIRMED = "one sample alone may take it to {most} members, and the next will tell"
    QUOTA_USED_UP = "the project's quota of {resource} is used up"
    NO_HOST_FOR_MEMBER = "no host that Nova's rules allow has the capacity for one"
    POOL_EMPTY = "its pool has no shelved server left that may be started"

    # Why a member serves nothing, or is neither started nor stopped.
    MEMBER_UNLISTED = "it is not in the snapshot"
    NOT_CREATED_BY_DSM = "DSM did not create it for this service, or its mark has been removed"
    SHELVING_LOSES_DISK = "shelving would lose its ephemeral disk"
    NOT_SHELVABLE = "it cannot be shelved"

    # Notes.
    NO_SERVICES = "None is declared and readable. A dsm_scale audit's `services` declares them."
    SERVICE_UNREADABLE = "It is not scaled. {error}"
    SERVICE_OUT_OF_SCOPE = "It is not scaled, since it is outside the audit's scope."
    MEMBERS_UNREAD = "Its members are not known, so they are treated as any server. {error}"
    SERVICES_UNREAD = "Scaled services are not known. {error}"
    RATE_UNREADABLE = "Its request rate cannot be read. {error}"
    CONTENTION_UNKNOWN = "Contention is unknown. {error}"
    RATE_STALE = "No fresh sample of the request rate, so it is not scaled. Check its query."
    RATE_GAP = "Not scaled in, since recent samples of the request rate are missing."
    CANNOT_GROW = "{shortfall} No more can start: {why}."
    HALF_STOPPED = "No more stop yet: at most half of its members go in {delay_s:g} s."
    NOT_STOPPED = "Not stopped, since {why}."
    SERVES_NOTHING = "It serves nothing for {service}, since {why}."
    DEADLINE_IMPOSSIBLE = (
        "The deadline of {deadline_s:g} s cannot be met: a request alone takes {request_s:.3g} s. "
        "It grows to keep members at most half busy, and is not scaled in."
    )
    OUTAGE_PAST_BOUND = "Its members share too few hosts: Bs is {outage:.3g}, above {bound:g}."
    MEMBERS_ON_ONE_HOST = (
        "All its members share one host. An anti-affinity group would keep them apart."
    )

    # Why an action was skipped or failed.
    MEMBER_GONE = "{server} is gone, or no longer a member."
    MEMBER_KEPT = "{server} is left as it is, since {why}."
    MEMBER_CHANGED = "{server} is {status} now."
    ENOUGH_MEMBERS = "{service} has {members} members already."
    TOO_FEW_SERVING = "{service} has only {members} members serving."
    RATE_TOO_OLD = "The request rate that this plan rests on is too old. Audit again."
    NOT_UNSHELVED = "{server} was not unshelved: {words}"
    MEMBER_BUILD_FAILED = "{server} failed to build and was deleted: {words}"
    NOT_SHELVED = "{server} was not shelved: {words}"
    NOT_DELETED = "Nova did not delete {server}. {words}"

"""Reasons of the right-sizing strategy."""

from dsm.core.reasons.base import Code


class Sizing(Code):
    """Why a server or a ratio changes, or is left alone."""

    # Parts of other reasons.
    SIZE = "{vcpus:g} vCPU(s) and {memory_mb:,.0f} MB"
    FLAVOR_SIZE = "{size} (flavor {flavor})"
    CPU_PEAK = "{peak:.2f} of {size:g} vCPUs"
    MEMORY_PEAK = "{peak:,.0f} of {size:,.0f} MB"

    # Why a history is not trusted.
    NO_HISTORY = "it has no samples"
    SHORT_HISTORY = "it has {hours:.4g} h of history, and {needed_hours:.4g} h are needed"
    HISTORY_GAP = "its history has a gap of {hours:.4g} h"
    GUEST_REPORTS_ZERO = "its guest reports 0"
    NEW_WORK = "its peak has more than doubled in the last {hours:.4g} h"

    # Why a server keeps its size.
    NOT_RESIZABLE = "it is marked not resizable"
    SIZED_BY_SERVICE = "it is a member of {service}, whose service_rate holds only at this size"
    NO_HOST_THAT_LARGE = "no host that it may run on is that large"
    FLAVOR_UNKNOWN = "its flavor is not known"
    FLAVOR_NOT_ALLOCATED = "its allocation is not the size of its flavor"
    NO_CLOSER_FLAVOR = "its project has no closer flavor with the same extra specs and disks"

    # Why a resize is not confirmed.
    NOT_OPTED_IN = "its metadata lacks {key}=true"
    RESIZED_BY_ANOTHER = "someone else began it"
    RESIZED_OUT_OF_PLACE = "Nova moved it from {source} to {destination}, which {difference}"
    LANDED_OUT_OF_SCOPE = "is outside the audit's scope"
    LANDED_IN_OTHER_ZONE = "is in another zone"
    LANDED_IN_OTHER_AGGREGATES = "is in other aggregates"
    RESIZED_GUEST_SILENT = "its guest no longer reports, so it has not booted"
    RESIZED_GUEST_UNMEASURED = "no sample shows yet whether its guest has booted"

    # Steps.
    OVERSIZED = "{server} is oversized: it peaked at {peaks}. It should have {size}."
    STARVED = "{server} is starved: it peaked at {peaks}. It should have {size}."
    NEVER_CONFIRMED = "{server} runs at its new size, but its resize was never confirmed."
    RATIO_CHANGE = "{host}: {resource} ratio from {old:g} to {new:g}. {why}"
    SOLD_AND_PEAKED = "It is sold {sold:.2f} times over and peaked at {peak:.0%}."
    SOLD_UNMEASURED = "It is sold {sold:.2f} times over and is not measured."
    ORIGINAL_RATIO = "That is its original value."
    RATIO_HOLDS_ALLOCATIONS = "That just holds what is allocated."

    # Notes.
    NOT_SHRUNK = "Its {resource} is not reduced: {why}."
    SIZE_KEPT = "{size} would suit it, but {why}."
    LEFT_UNCONFIRMED = "Its resize is left to be confirmed or reverted by hand: {why}."
    RECOMMENDATIONS_LEFT_OUT = "{count:,} smaller ones are left out. `dsm usage` shows them all."
    NOTHING_TO_RESIZE = "None is starved, or oversized by enough to be worth a restart."
    RATIO_NOT_RAISED = "Its {resource} ratio is not raised: {why}."
    RATIO_HOST_OUT_OF_SERVICE = "it is not in service"
    NOTHING_TO_RECLAIM = "No ratio can rise: {why}."
    RATIOS_AT_CEILING = "{count:,} at the ceiling"
    RATIOS_UNDERSOLD = "{count:,} with about half or more still unsold"
    RATIOS_BUSY = "{count:,} where a full host could peak past upper_threshold"
    NO_RATIO_IN_SCOPE = "The snapshot has no host in scope."
    NOTHING_TO_RESTORE = "DSM has changed no ratio of a host in scope."
    RATIO_PINNED = (
        "DSM set its {resource} ratio to {set_to:g}, but it is {ratio:g}: nova.conf pins it, or "
        "someone changed it. Unset {option} on the host, then run an audit with method=restore."
    )
    TOO_FULL_TO_RESTORE = (
        "It holds more than its original {resource} ratio of {original:g} allows. "
        "Move or delete some of its servers, then restore again."
    )

    # Why an action was skipped or failed.
    ONLY_RECOMMENDED = "Only a recommendation: the server's metadata lacks {key}=true."
    NOT_RESIZABLE_NOW = "The server cannot be resized now: {why}."
    RESIZED_SINCE_AUDIT = "The server has been resized to {flavor} since the audit."
    FLAVOR_CHANGED = "Flavor {flavor}, or who may use it, has changed since the audit."
    RESIZE_COOLDOWN = "Its last resize was {status}, so the next waits until {until}."
    MEMORY_UNMEASURED = "Its memory use is no longer measured."
    MEMORY_OUTGROWN = "It has just used {peak_mb:,.0f} MB, more than the new flavor has."
    PEER_NOT_SERVING = "It waits for {peer}, of the same group: {why}."
    NOT_CONFIRMED = "The resize is not confirmed: {why}."
    RESIZE_REVERTED = "Reverted: {why}. It is {state}."
    RESIZE_REFUSED = "Not resized, and {state}. Nova says: {words} ({request})"
    CONFIRMED_NOT_SERVING = "The resize is confirmed, and cannot be reverted, but {why}."
    RESIZE_LOST_HOST = "{host} went down during the resize: check the server."
    RESIZE_TIMED_OUT = "Not finished after {hours} h: check the server."
    NO_INVENTORY = "It has no {resource} inventory."
    RATIO_OUTDATED = "Its {resource} ratio is now {ratio:g}, not {previous:g}."
    RATIO_TOO_LOW = (
        "A ratio of {ratio:g} would not hold the {allocated:,} {resource} now allocated."
    )

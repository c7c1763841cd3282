"""Reasons of the scheduler's filters."""

from dsm.core.reasons.base import Code


class Placing(Code):
    """Why a host's load bars a new server."""

    LACKS_FREE_MEMORY = "it has too little free memory"
    PAST_CPU_LIMIT = "its CPU use would be {share:.1%}, past the limit of {limit:.0%}"
    PAST_MEMORY_LIMIT = "its memory use would be {share:.1%}, past the limit of {limit:.0%}"
    PAST_LOAD_LIMIT = "its load would be {share:.1%}, past the limit of {limit:.0%}"

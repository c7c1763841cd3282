"""Why a step may not run. Each is a clause about the server or host in question."""

from dsm.core.reasons.base import Code


class Rule(Code):
    # The server.
    STATED = "{text}"

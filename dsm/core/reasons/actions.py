"""How a step ended when it was carried out."""

from dsm.core.reasons.base import Code


class Outcome(Code):
    """Why an action was skipped or failed."""

    RELIANCE_UNMET = "It relies on {action} of {subject}, which is {state}."
    OUTAGE = "{words}"
    SERVER_DELETED = "The server has been deleted."
    HOST_UNLISTED = "Nova no longer lists {host}."

    # A move that was not tried.
    SERVER_LEFT = "The server is no longer on {source}."
    SERVER_FIXED = "The server stays put: {why}."
    MOVE_OBJECTED = "The server cannot move to {host} now: {why}."
    DESTINATION_FAILED = "a move to that host has just failed"

    # One that was. The remedy comes first, since Watcher keeps only the start of a message.
    MOVE_ENDED = "{standing} {cause}"
    MOVE_REFUSED = "The move was refused. {words}"
    MOVE_UNSCHEDULED = "Nova says: {words} ({request})"
    MOVE_FAILED = "See {request} in nova-compute's log on {source}. Nova says: {words}"
    MOVE_TIMED_OUT = "The move did not finish within [dsm] migration_timeout."
    COLD_MOVE_TIMED_OUT = "The move did not finish within {seconds:g} s."
    MOVE_NOT_CONVERGING = "The guest writes memory faster than it is copied: permit auto-converge."
    MOVE_LOST_HOST = "{host} went down during the move."

    # How it left the server.
    SERVER_UNHARMED = "The server is as it was."
    SERVER_RESET = "Nova left the running server in ERROR, and DSM set it active."
    SERVER_IN_ERROR = (
        "The server is in ERROR. If its guest runs on {host}: openstack server set --state active."
    )
    PAUSED_SERVER_IN_ERROR = (
        "The server is in ERROR. If its guest is on {host}: set its state to active, and pause it."
    )
    STOPPED_SERVER_IN_ERROR = "The stopped server is in ERROR on {host}."
    SERVER_UNSETTLED = "Nova has not ended the move: check the server."


class Lasting(Code):
    """Why later audits leave a server in place. These have no details, so a code says it all."""

    HIDDEN_RESOURCE = "it holds a resource that a live migration cannot carry"
    HIDDEN_PCI_PORT = "it has a PCI device as a port"
    LAST_MOVE_UNFINISHED = "its last move did not finish"


class Recording(Code):
    """Whether an audit kept its snapshot."""

    RECORDED = "To repeat this decision: {command}"
    NOT_RECORDED = "Not recorded: {error}"

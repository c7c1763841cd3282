"""Why a step that is right in itself is held back."""

from dsm.core.reasons.base import Code


class Held(Code):
    PAUSED = "{what} was paused by {by} at {since}, until {end}: {comment}"
    MOVES_KEEP_FAILING = (
        "{count} moves in a row failed, from {sources} to {destinations}. Hosts are still woken "
        "and services scaled."
    )
    AUDIT_STOPPED = "Its audit is {state}."

    IS_PAUSED = "DSM is paused"
    PROJECT_OPTED_OUT = "project {project} is in [dsm] opt_out_projects"
    AGGREGATE_OPTED_OUT = "aggregate {aggregate} is in [dsm] opt_out_aggregates"
    RELIEF_ONLY = "only relief moves servers during [dsm] relief_only_hours"
    BUDGET_SPENT = "the {moves} of [dsm] moves_per_hour are spent"
    BUDGET_RESERVED = "the rest of [dsm] moves_per_hour is kept for relief"
    PROJECT_BUDGET_SPENT = "project {project} has had its share of [dsm] moves_per_hour"
    IN_ANOTHER_PLAN = "a running plan is at work on {subject}"
    PATCHING = (
        "a round of `dsm maintain` has reached {hosts}. If it has stopped, run it again, or end "
        "it with `dsm maintain --abandon`"
    )

    HELD_BACK = "Held back, as {cause}."
    NOTHING_PARKED = "None is drained or parked, as {cause}."
    OPT_OUT_UNMATCHED = "It is opted out in [dsm], but nothing here has that {what}."

"""How a step ended when it was carried out."""

from dsm.core.reasons.base import Code


class Outcome(Code):
    """Why an action was skipped or failed."""

"""Reasons of the scheduler's filters."""

from dsm.core.reasons.base import Code


class Placing(Code):
    """Why a host's load bars a new server."""

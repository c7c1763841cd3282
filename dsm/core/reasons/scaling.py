"""Reasons of the scaling strategy."""

from dsm.core.reasons.base import Code


class Scaling(Code):
    """Why members start or stop, or a service is left alone."""

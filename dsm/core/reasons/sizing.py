"""Reasons of the right-sizing strategy."""

from dsm.core.reasons.base import Code


class Sizing(Code):
    """Why a server or a ratio changes, or is left alone."""

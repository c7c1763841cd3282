"""Reasons of the strategies that move servers."""

from dsm.core.reasons.base import Code


class Move(Code):
    """Why servers move, hosts park or wake, or all stays as it is."""

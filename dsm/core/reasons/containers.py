"""Reasons of the container strategy."""

from dsm.core.reasons.base import Code


class Container(Code):
    """Why a container is limited, moved or left alone."""

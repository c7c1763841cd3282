"""Decide how to run a cloud from what its servers really use: a snapshot in, a plan out."""

from dsm.core.errors import DsmError, InvalidInput
from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies import plan

__all__ = ["DsmError", "InvalidInput", "Plan", "Snapshot", "plan"]

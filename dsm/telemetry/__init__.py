"""Sources of measurements, found through the stevedore namespace `dsm.telemetry`."""

from dsm.telemetry.loading import load, load_with_history

__all__ = ["load", "load_with_history"]

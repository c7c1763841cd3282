"""RAPD (Wang, Wang and Liu, 2022): place a new server by what the hosts really use."""

from dsm.core.placement.parameters import PlacementParameters
from dsm.core.placement.verdicts import Verdict, judge

__all__ = ["PlacementParameters", "Verdict", "judge"]

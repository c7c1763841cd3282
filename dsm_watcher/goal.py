"""A Watcher goal from a name and a list of indicators."""

from collections.abc import Mapping, Sequence
from typing import Any

from watcher.decision_engine.goal import base
from watcher.decision_engine.goal.efficacy.base import EfficacySpecification
from watcher.decision_engine.goal.efficacy.indicators import IndicatorSpecification
from watcher.decision_engine.solution import efficacy


class Indicator(IndicatorSpecification):
    """A number that each action plan reports. Headlines show in `actionplan list` too."""

    def __init__(
        self, name: str, description: str, unit: str | None = None, headline: bool = False
    ) -> None:
        super().__init__(name=name, description=description, unit=unit)
        self.headline = headline

    @property
    def schema(self) -> dict[str, str]:
        return {"type": "number"}


class Goal(base.Goal):
    """Any change to a goal makes Watcher cancel the audits that use it."""

    NAME: str
    DISPLAY_NAME: str  # At most 63 characters.
    INDICATORS: Sequence[Indicator]

    @classmethod
    def get_name(cls) -> str:
        return cls.NAME

    @classmethod
    def get_display_name(cls) -> str:
        return cls.DISPLAY_NAME

    @classmethod
    def get_translatable_display_name(cls) -> str:
        return cls.DISPLAY_NAME

    @classmethod
    def get_efficacy_specification(cls) -> EfficacySpecification:
        return _Efficacy(cls.INDICATORS)


class _Efficacy(EfficacySpecification):
    def __init__(self, indicators: Sequence[Indicator]) -> None:
        self._indicators = indicators
        super().__init__()

    def get_indicators_specifications(self) -> list[Indicator]:
        return list(self._indicators)

    def get_global_efficacy_indicator(self, indicators_map: Mapping[str, float]) -> list[Any]:
        return [
            efficacy.Indicator(one.name, one.description, one.unit or "", indicators_map[one.name])
            for one in self._indicators
            if one.headline
        ]

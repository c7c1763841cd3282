"""A strategy declares each parameter once, and every interface derives from that."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np

from dsm.core.errors import InvalidInput

ParametersType = TypeVar("ParametersType", bound="Parameters")


class Parameters(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Checks that involve several parameters raise ValueError from `__post_init__`."""

    mode: Annotated[
        Literal["safe", "paper"],
        msgspec.Meta(description="safe, or paper to run the method as it was published."),
    ] = "safe"
    seed: Annotated[
        int, msgspec.Meta(ge=0, description="The same snapshot and seed give the same plan.")
    ] = 0

    @classmethod
    def parse(cls: type[ParametersType], values: Mapping[str, Any]) -> ParametersType:
        """Text is accepted for numbers, booleans and lists (with commas), as commands give it."""
        known = cls.__struct_fields__
        for name in values:
            if name not in known:
                choices = difflib.get_close_matches(name, known, n=1) or known
                raise InvalidInput(f"Unknown parameter `{name}`. Try {', '.join(choices)}.")
        plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in values.items()}
        for field in msgspec.structs.fields(cls):
            if isinstance(field.default, tuple) and isinstance(text := plain.get(field.name), str):
                plain[field.name] = text.replace(",", " ").split()
        try:
            return msgspec.convert(plain, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"Bad parameter: {str(error).replace('$.', '')}") from None

    @classmethod
    def schema(cls) -> dict[str, dict[str, Any]]:
        """Each parameter's JSON Schema: its type, range, default and description."""
        _, definitions = msgspec.json.schema_components([cls])
        return definitions[cls.__name__]["properties"]

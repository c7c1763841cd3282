"""The JSON Schema of a msgspec type, in the dialect that Watcher validates with."""

from typing import Any

import msgspec

_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def draft4_schema(struct: type[msgspec.Struct]) -> dict[str, Any]:
    (root,), definitions = msgspec.json.schema_components([struct], ref_template="{name}")
    return _convert(root, definitions)


def _convert(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Inline the references, and turn exclusive bounds into Draft 4's flags."""
    schema = dict(schema)
    if name := schema.pop("$ref", None):
        # A class's name and docstring stay out, since any change to a schema cancels audits.
        body = {k: v for k, v in definitions[name].items() if k not in ("title", "description")}
        schema = body | schema
    for exclusive, inclusive in _BOUNDS.items():
        if exclusive in schema:
            schema |= {inclusive: schema[exclusive], exclusive: True}
    if schema.get("required") == []:
        del schema["required"]
    if "properties" in schema:
        schema["properties"] = {
            key: _convert(value, definitions) for key, value in schema["properties"].items()
        }
    if "anyOf" in schema:
        schema["anyOf"] = [_convert(choice, definitions) for choice in schema["anyOf"]]
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _convert(schema[key], definitions)
    # Watcher compares the schema with its stored JSON, which has lists where defaults have tuples.
    return msgspec.json.decode(msgspec.json.encode(schema))

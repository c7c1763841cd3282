"""The flavor extra specs that DSM reads, for Nova's API to validate."""

from nova.api.validation.extra_specs import base

# Nova's API does not start if this module fails to import, so it imports nothing else.
_METERS = {
    "cpu": "CPU use",
    "memory": "memory use",
    "disk": "disk activity",
    "network": "network traffic",
}


def register() -> list[base.ExtraSpecValidator]:
    return [
        base.ExtraSpecValidator(
            name=f"dsm:{meter}_weight",
            description=f"How much a host's {words} counts when this flavor is placed.",
            value={
                "type": str,
                "description": "A relative weight, from 0 to 1000",
                "pattern": r"(0|[1-9][0-9]{0,2})(\.[0-9]+)?|1000",
            },
        )
        for meter, words in _METERS.items()
    ]

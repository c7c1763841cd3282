"""The `[dsm_scheduler]` and `[dsm_agent]` sections of nova.conf."""

from oslo_config import cfg

from dsm.core.errors import InvalidInput
from dsm.core.placement.parameters import SETTABLE, PlacementParameters

GROUP = "dsm_scheduler"
AGENT_GROUP = "dsm_agent"


def _parameter_option(name: str) -> cfg.Opt:
    field = PlacementParameters.schema()[name]
    common = {
        "default": field["default"],
        "help": f"{field['description']} An aggregate's `dsm:{name}` overrides it.",
    }
    if "enum" in field:
        return cfg.StrOpt(name, choices=field["enum"], **common)
    if field["type"] == "boolean":
        return cfg.BoolOpt(name, **common)
    return cfg.FloatOpt(name, min=0, max=field["maximum"], **common)


OPTIONS = [
    *(_parameter_option(name) for name in SETTABLE),
    cfg.IntOpt(
        "refresh_interval",
        default=10,
        min=1,
        max=3600,
        help="Seconds between readings of the telemetry source.",
    ),
    cfg.IntOpt(
        "max_sample_age",
        default=180,
        min=1,
        help="Seconds after which a host's sample is stale and the host is judged by its "
        "allocations. Keep it above twice the spacing of the source's samples.",
    ),
    cfg.IntOpt(
        "warm_up",
        default=300,
        min=1,
        help="Seconds that a new server takes to show its full use in its host's samples. Until "
        "then a fading estimate of its use is added to them.",
    ),
    cfg.IntOpt(
        "total_workers",
        min=1,
        help="The workers of all of the cloud's schedulers together. In a burst, each leaves room "
        "for what the others are placing. By default, the workers of this scheduler.",
    ),
]

AGENT_OPTIONS: list[cfg.Opt] = [
    cfg.IntOpt("interval", default=10, min=1, max=3600, help="Seconds between reports."),
]


def load_parameters(conf: cfg.ConfigOpts) -> PlacementParameters:
    """Read every option, since oslo.config would find a mistake only in mid-request."""
    conf.register_opts(OPTIONS, GROUP)
    try:
        values = dict(conf[GROUP])
        return PlacementParameters.parse({name: values[name] for name in SETTABLE})
    except (cfg.Error, InvalidInput) as error:
        raise InvalidInput(f"[{GROUP}] {error}") from None


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS), (AGENT_GROUP, AGENT_OPTIONS)]

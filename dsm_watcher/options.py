"""The `[dsm]` section of watcher.conf."""

from msgspec.structs import replace
from oslo_config import cfg

from dsm.core.model.records import Settings
from dsm.openstack import options as inventory_options
from dsm.telemetry.options import SAMPLE_INTERVAL

GROUP = "dsm"

OPTIONS = [
    SAMPLE_INTERVAL,
    cfg.IntOpt(
        "parallel_migrations",
        default=4,
        min=1,
        help="How many servers one action plan moves or resizes at once.",
    ),
    cfg.IntOpt(
        "parallel_migrations_per_host",
        default=1,
        min=1,
        help="How many of those may leave or enter one host. Nova queues those that pass its own "
        "`max_concurrent_live_migrations`.",
    ),
    cfg.FloatOpt(
        "migration_mb_s",
        default=500,
        min=1,
        help="The MB that one migration copies a second. Plans price moves by it.",
    ),
    cfg.IntOpt(
        "wake_s",
        default=600,
        min=0,
        max=86400,
        help="Seconds that waking a host usually takes. Hosts are woken that much sooner.",
    ),
    cfg.IntOpt(
        "migration_timeout",
        default=3600,
        min=1,
        help="Seconds after which a live migration that has not finished is aborted.",
    ),
    cfg.IntOpt(
        "migration_progress_interval",
        default=120,
        min=1,
        help="A live migration is aborted if the memory that it has left to copy does not fall "
        "from one period of this many seconds to the next.",
    ),
    cfg.IntOpt(
        "outage_timeout",
        default=120,
        min=0,
        help="Seconds that the check before a step waits for telemetry or an API to answer. The "
        "step is then skipped.",
    ),
    cfg.IntOpt(
        "wake_timeout",
        default=900,
        min=1,
        help="Seconds to wait for a woken host to be ready for servers.",
    ),
    cfg.IntOpt(
        "resize_settle_time",
        default=30,
        min=0,
        help="Seconds that a resized server is given before it must be running. Otherwise the "
        "resize is reverted.",
    ),
    cfg.IntOpt(
        "resize_report_time",
        default=600,
        min=0,
        help="Seconds after a resize from which a memory sample is surely the new guest's: at "
        "least two polls. A guest that reported before must do so again within twice this time.",
    ),
    cfg.IntOpt(
        "most_recommendations",
        default=500,
        min=0,
        help="How many resizes of servers that have not opted in one plan lists. Even skipped "
        "actions cost Watcher more than linear time.",
    ),
    cfg.StrOpt(
        "snapshot_directory",
        help="Record audits' snapshots here, so that `dsm plan` can repeat their decisions.",
    ),
    cfg.IntOpt(
        "snapshots_kept",
        default=50,
        min=1,
        help="How many recorded snapshots to keep for each strategy, of runs that planned "
        "something. As many again are kept of runs that did not, one for each audit.",
    ),
]


def settings(defaults: Settings) -> Settings:
    """The options that decisions depend on go into the snapshot, under the same names."""
    names = {option.name for option in OPTIONS}.intersection(Settings.__struct_fields__)
    return replace(defaults, **{name: CONF.dsm[name] for name in names})


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS), *inventory_options.list_opts()]


# Not through `get_config_opts`: Watcher would read its files again for every action it loads.
for _group, _options in list_opts():
    cfg.CONF.register_opts(_options, _group)

CONF = cfg.CONF

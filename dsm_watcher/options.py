"""The `[dsm]` section of watcher.conf."""

from oslo_config import cfg

from dsm.core.limits import LEAST_MOVES, MOVES_PER_SERVER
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
    cfg.IntOpt(
        "moves_per_hour",
        min=0,
        help="The most servers that all audits together move in any hour, not counting drains that "
        f"an operator asks for. Unset, {MOVES_PER_SERVER:.0%} of the cloud's servers and at least "
        f"{LEAST_MOVES}.",
    ),
    cfg.ListOpt(
        "relief_only_hours",
        default=[],
        help="Times of day, as in `08:00-18:00`, in which servers are moved only off hot hosts or "
        "at an operator's request, and none is resized.",
    ),
    cfg.StrOpt("time_zone", default="UTC", help="That of those hours, as in `Europe/Paris`."),
    cfg.ListOpt(
        "opt_out_projects",
        default=[],
        help="The ids of projects whose servers no strategy moves, resizes, starts or stops.",
    ),
    cfg.ListOpt(
        "opt_out_aggregates",
        default=[],
        help="The names of aggregates whose hosts and servers no strategy touches.",
    ),
    cfg.IntOpt(
        "failures_before_pause",
        default=5,
        min=0,
        help="DSM pauses itself once this many moves in a row have failed. 0 for never.",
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
    cfg.BoolOpt(
        "consolidate_stopped_servers",
        default=False,
        help="Let consolidation move stopped servers, cold. Otherwise each keeps its host awake.",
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


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS), *inventory_options.list_opts()]


# Not through `get_config_opts`: Watcher would read its files again for every action it loads.
for _group, _options in list_opts():
    cfg.CONF.register_opts(_options, _group)

CONF = cfg.CONF

"""What the APIs do not tell about a cloud, and its operator can."""

from typing import Any

import msgspec
from oslo_config import cfg, types

from dsm.core.errors import InvalidInput
from dsm.core.model.records import Settings

GROUP = "dsm_inventory"

_BY_HOST = "Each key is a shell pattern for host names, and the first that matches counts."

OPTIONS = [
    cfg.DictOpt(
        "cells",
        default={},
        help="The cell of each host, as in `a-*:cell1,b-*:cell2`. Live migration cannot cross "
        f"cells, and Nova's API does not show them. {_BY_HOST}",
    ),
    cfg.ListOpt(
        "ignored_aggregates",
        default=[],
        help="Shell patterns for the names of aggregates that servers may enter and leave, "
        "although DSM cannot tell what they mean. What Nova's filters read from them still holds.",
    ),
    cfg.ListOpt(
        "closed_aggregates",
        default=[],
        help="Shell patterns for the names of aggregates that no server may enter or leave, "
        "although Nova would allow it.",
    ),
    cfg.ListOpt(
        "label_keys",
        default=["rack", "row", "room", "chassis", "generation", "description"],
        help="Shell patterns for the keys of aggregates' metadata that only label hosts, unless a "
        "flavor asks for them. Any other key that Nova's own filters do not read closes its "
        "aggregate.",
    ),
    cfg.ListOpt(
        "power_off_aggregates",
        default=[],
        help="Shell patterns for the names of aggregates whose hosts are powered off once they are "
        "parked, through Watcher's `[ironic_client]`. Name none with a host that also serves "
        "storage. A host that DSM powered off is powered on when it is woken, whatever this says.",
    ),
    cfg.StrOpt(
        "host_failure_reason",
        default="Masakari detected host failed.",
        help="Masakari's `[host_failure] service_disable_reason`. A host that DSM powered off is "
        "still woken after its disabled reason has become this.",
    ),
    cfg.BoolOpt(
        "compare_cpus",
        default=True,
        help="Move a server only to a host with every CPU feature of its present one. Turn this "
        "off if all hosts give their guests the same CPU model (`cpu_mode = custom`).",
    ),
    cfg.BoolOpt(
        "shared_storage",
        default=False,
        help="Servers' root and ephemeral disks are on shared storage, such as Ceph, so a move "
        "does not copy them.",
    ),
    cfg.Opt(
        "watts",
        type=types.Dict(types.String(regex=r"^\d+(\.\d+)?( +\d+(\.\d+)?)+$")),
        default={},
        help="The power that hosts draw at evenly spaced CPU loads from idle to full, as in "
        f"`old-*:200 310,*:90 170 240`. Other hosts count as 175 to 250 W. {_BY_HOST}",
    ),
    cfg.Opt(
        "network_mbps",
        type=types.Dict(types.Float(min=1)),
        default={},
        help="The speed of hosts' links, as in `*:25000`. Without it, network use is left out "
        f"of decisions. {_BY_HOST}",
    ),
]


def register(conf: cfg.ConfigOpts) -> Any:
    """Returns the group, which is the `settings` that the inventory takes."""
    conf.register_opts(OPTIONS, GROUP)
    return conf[GROUP]


def decision_settings(section: Any, defaults: Settings) -> Settings:
    """The `[dsm]` options that decisions depend on go into the snapshot, by name."""
    names = set(section).intersection(Settings.__struct_fields__)
    given = {name: section[name] for name in names if section[name] is not None}
    try:
        return msgspec.convert(msgspec.structs.asdict(defaults) | given, Settings)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"A [dsm] option is wrong: {str(error).replace('$.', '')}") from None


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS)]

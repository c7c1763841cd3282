"""What can run a simulated cloud: nothing, DSM in either mode, or a plug-in."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

from stevedore import NamedExtensionManager

from dsm.core import strategies
from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot

Policy = Callable[[Snapshot], Plan]

BUILT_IN = ("nothing", "paper", "safe")
# Each entry point takes the upper threshold and gives a Policy.
PLUG_INS = "dsm.policies"


def nothing(_snapshot: Snapshot) -> Plan:
    return Plan()


def dsm_policy(strategy: str, **parameters: Any) -> Policy:
    return lambda snapshot: strategies.plan(snapshot, strategy, **parameters)


def load(name: str, strategy: str, parameters: Mapping[str, Any], upper: float) -> Policy:
    if name == "nothing":
        return nothing
    if name in BUILT_IN:
        return dsm_policy(strategy, **{**parameters, "mode": name})
    try:
        # Importing Watcher prints pages of deprecations, and switches filters back on.
        with warnings.catch_warnings(record=True):
            plug_ins: Any = NamedExtensionManager(
                PLUG_INS, [name], on_load_failure_callback=_reraise
            )
            if name in plug_ins:
                return plug_ins[name].plugin(upper)
    except ModuleNotFoundError as error:
        raise InvalidInput(
            f"{error}. Install DSM with its `watcher` extra to simulate `{name}`."
        ) from None
    choices = ", ".join([*BUILT_IN, *sorted(plug_ins.entry_points_names())])
    raise InvalidInput(f"Unknown policy `{name}`. Try {choices}.")


def _reraise(_manager: object, _entry_point: object, error: BaseException) -> None:
    raise error

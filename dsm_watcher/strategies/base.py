"""What every DSM strategy does in an audit: take a snapshot, decide, and hand over the steps."""

import abc
import math
from datetime import datetime, timezone
from typing import Any

from oslo_log import log
from watcher import objects
from watcher.decision_engine.strategy.strategies.base import BaseStrategy

from dsm.core.enforcement import as_activity
from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Note, Plan, Step
from dsm.core.model.snapshot import Snapshot
from dsm.core.parameters import Parameters
from dsm.core.reasons import Recording
from dsm.core.strategies import STRATEGIES
from dsm.core.tuning import WINDOW
from dsm.openstack.actions import remember, with_limits
from dsm.openstack.inventory import Inventory, read_inventory
from dsm.openstack.scaling import declared
from dsm.openstack.scope import Scope
from dsm.telemetry.base import Window
from dsm_watcher import connection, history, recording, status
from dsm_watcher.actions.note import as_input
from dsm_watcher.goal import Goal
from dsm_watcher.options import CONF
from dsm_watcher.schema import draft4_schema

LOG = log.getLogger(__name__)

MOST_SAMPLES = 7 * 24 * 60  # Samples under a minute apart reach back less than a week.
# A host's past is its servers', and its own series, one for each CPU, are dear to query.
HOST_SAMPLES = 2 * WINDOW


class Strategy(BaseStrategy):
    """Watcher makes a new one for each run of an audit."""

    GOAL: type[Goal]  # The strategy takes its goal's name.
    CORE: str  # Its name in `dsm.core.strategies`.
    # Far quicker on a large cloud, but tags and removed metadata keys may be an hour out of date.
    CACHES_LISTS = False

    parameters: Any  # The audit's, as a `parameter_type()`.

    @classmethod
    def parameter_type(cls) -> type[Parameters]:
        """The core's parameters, or a subclass of them that adds what only an audit needs."""
        return STRATEGIES[cls.CORE].parameters

    def window(self, now: datetime) -> Window:
        interval = CONF.dsm.sample_interval
        samples = math.ceil(STRATEGIES[self.CORE].history_s / interval)
        return Window(now, interval, min(samples, MOST_SAMPLES))

    def observe(self, inventory: Inventory, window: Window) -> Snapshot:
        """Measure the inventory, and add whatever else the decision needs."""
        return inventory.measure(connection.telemetry(), window, window.last(HOST_SAMPLES))

    def with_services(self, snapshot: Snapshot, inventory: Inventory) -> Snapshot:
        """Add the members of scaled services, which no strategy may crowd together or resize."""
        running = {"strategy_name": declared.STRATEGY, "state__in": declared.RUNNING}
        audits = [audit.parameters for audit in objects.Audit.list(self.ctx, filters=running)]
        return declared.with_services(snapshot, connection.cloud(), audits, inventory.documents)

    def decide(self, snapshot: Snapshot) -> Plan:
        return STRATEGIES[self.CORE].decide(snapshot, self.core_parameters)

    @abc.abstractmethod
    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        """A value for each of the goal's indicators."""

    def action_input(self, step: Step, snapshot: Snapshot) -> dict[str, Any]:
        """What the step's action needs to know beyond the step's own fields."""
        return {}

    @property
    def core_parameters(self) -> Any:
        core = STRATEGIES[self.CORE].parameters
        return core(**{name: getattr(self.parameters, name) for name in core.__struct_fields__})

    # The rest is Watcher's interface.

    def __init__(self, config: Any, osc: Any = None) -> None:
        super().__init__(config, osc)
        self.planner = "dsm"

    @classmethod
    def get_name(cls) -> str:
        return cls.GOAL.NAME

    @classmethod
    def get_goal_name(cls) -> str:
        return cls.GOAL.NAME

    @classmethod
    def get_display_name(cls) -> str:
        return cls.GOAL.DISPLAY_NAME

    @classmethod
    def get_translatable_display_name(cls) -> str:
        return cls.GOAL.DISPLAY_NAME

    @classmethod
    def get_config_opts(cls) -> list[Any]:
        return []

    @classmethod
    def get_schema(cls) -> dict[str, Any]:
        return draft4_schema(cls.parameter_type())

    def pre_execute(self) -> None:
        """Watcher's compute model, which is slow to copy and may be stale, is not used."""

    def do_execute(self, audit: Any = None) -> None:
        self.audit = audit
        try:
            self.parameters = self.parameter_type().parse(self.input_parameters)
        except InvalidInput as error:
            raise status.give_up(self.ctx, audit, error, lasting=True) from error
        try:
            pauses = self._solve().pauses
            status.tell(self.ctx, audit, status.of_pauses(pauses))
        except Exception as error:
            raise status.give_up(self.ctx, audit, error) from error

    def post_execute(self) -> None:
        pass

    def _solve(self) -> Snapshot:
        # Before the cloud is read, or a move that ends meanwhile would be seen in neither.
        underway = history.underway(history.State.PENDING, history.State.ONGOING)
        cache = connection.list_cache() if self.CACHES_LISTS else None
        inventory = read_inventory(connection.cloud(), CONF.dsm_inventory, cache=cache)
        now = datetime.now(timezone.utc)
        ended = history.recent_actions(now)
        remember(inventory, ended, now)
        Scope(self.audit_scope).apply(inventory)
        snapshot = self.with_services(self.observe(inventory, self.window(now)), inventory)
        snapshot = with_limits(snapshot, CONF.dsm, ended, underway)
        plan = self.decide(snapshot)
        notes = self._record(snapshot, plan) + plan.notes
        # `add_action` compares each action with all the others, and has no place for `after`.
        self.solution.actions.extend(self._action(step, snapshot) for step in plan.steps)
        if notes:
            note = {"action_type": "dsm_note", "input_parameters": as_input(notes, snapshot)}
            self.solution.actions.append({**note, "after": [], "behind": []})
        values = self.indicators(snapshot, plan)
        self.solution.set_efficacy_indicators(**{k: round(float(v), 4) for k, v in values.items()})
        return snapshot

    def _record(self, snapshot: Snapshot, plan: Plan) -> list[Note]:
        if not CONF.dsm.snapshot_directory:
            return []
        try:
            command = recording.record(
                snapshot, self.CORE, self.core_parameters, self.audit.uuid, idle=not plan.steps
            )
        except OSError as error:  # A full disk must not keep a hot host from relief.
            LOG.warning("Audit %s: its snapshot was not recorded: %s", self.audit.uuid, error)
            return [Note("snapshot", Recording.NOT_RECORDED(error=str(error)))]
        return [Note("snapshot", Recording.RECORDED(command=command))]

    def _action(self, step: Step, snapshot: Snapshot) -> dict[str, Any]:
        activity = as_activity(snapshot, step, STRATEGIES[self.CORE].requested)
        # An action sees nothing but its input, and the limits are checked again before it runs.
        fields: dict[str, Any] = step.to_dict() | {
            "reason": snapshot.word(step.reason),
            "audit": self.audit.uuid,
            "purpose": activity.purpose,
            "project": activity.project,
            "moves_per_hour": activity.destination and snapshot.settings.moves_per_hour,
        }
        fields = {name: value for name, value in fields.items() if value is not None}
        for bookkeeping in ("id", "after", "behind", "action"):
            fields.pop(bookkeeping, None)
        subject = str(fields.get("server") or fields.get("service") or fields["host"])
        server = snapshot.server_index.get(subject)
        name = subject if server is None else snapshot.servers[server].label
        return {
            "action_type": f"dsm_{step.action}",
            "input_parameters": {
                "resource_id": subject,
                "resource_name": name,
                **fields,
                **self.action_input(step, snapshot),
            },
            "after": step.after,
            "behind": step.behind,
        }

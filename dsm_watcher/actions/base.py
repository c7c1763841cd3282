"""What every DSM action does: check that it is still right, then act, and say why not."""

import abc
import contextlib
import functools
import inspect
import json
import math
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
import tenacity
from oslo_log import log
from watcher import objects
from watcher.applier.actions.base import BaseAction
from watcher.common import context, exception

from dsm.core.errors import DsmError, Unavailable
from dsm.core.reasons import Outcome
from dsm.openstack import waiting
from dsm.openstack.api import WRITE_REQUESTS
from dsm.openstack.cloud import Cloud
from dsm.openstack.compute import Compute
from dsm.openstack.nodes import Node, read_nodes
from dsm_watcher import brake, connection, status
from dsm_watcher.options import CONF
from dsm_watcher.schema import draft4_schema

LOG = log.getLogger(__name__)

Result = TypeVar("Result")

CAUSE_TIMEOUT_S = 5  # Nova shows that something failed a moment before it records why.
LOGGED = (
    *("resource_name", "resource_id", "host", "source", "destination"),
    *("code", "reason", "audit"),
)


class Skip(DsmError):
    """Raised by `check`: the step is no longer right, and nothing was changed.

    Give it a `Reason`, and likewise the `DsmError` of a failure: its codes go into the message.
    """


class Input(msgspec.Struct, kw_only=True, frozen=True):
    """Subclasses add their step's fields."""

    resource_id: str = ""
    resource_name: str = ""
    reason: str = ""
    relies_on: list[str] = []  # Actions that must have succeeded.


class HostInput(Input, kw_only=True, frozen=True):
    host: str


class Action(BaseAction):
    """The first line of a subclass's docstring is its description in Watcher's API."""

    INPUT: type[Input]
    _outage_seen_s = -math.inf  # When any action last gave up on one.
    _has_failed = False

    def check(self) -> None:
        """Raise `Skip` if the cloud has changed so that the step is wrong or needless."""

    @abc.abstractmethod
    def run(self) -> None:
        """Raise a `DsmError` to fail, with its message."""

    @functools.cached_property
    def step(self) -> Any:
        return msgspec.convert(self.input_parameters, self.INPUT)

    @property
    def cloud(self) -> Cloud:
        return connection.cloud()

    def node(self, host: str) -> Node:
        if node := read_nodes(self.cloud, [host]).get(host):
            return node
        raise Skip(Outcome.HOST_UNLISTED(host=host))

    # The rest is Watcher's interface.

    @property
    def schema(self) -> dict[str, Any]:
        return draft4_schema(self.INPUT)

    def get_description(self) -> str:
        return (inspect.getdoc(self) or "").partition("\n")[0]

    def pre_condition(self) -> None:
        with self._in_watchers_terms(on_skip=exception.ActionSkipped):
            self._check_through_outage()

    def execute(self) -> bool:
        with self._in_watchers_terms(on_skip=exception.WatcherException):
            self.run()
        self._log("SUCCEEDED")
        return True

    def post_condition(self) -> None:
        """Only now is a failure stored, where moves that fail side by side can see each other."""
        if self._has_failed and "destination" in self.input_parameters:
            brake.pause_if_moves_keep_failing(self.cloud.compute)

    def revert(self) -> None:
        """Every step leaves the cloud sound, and undoing one unchecked might not."""

    def check_abort(self) -> bool:
        return False  # The base class takes any class named Migrate for its own.

    def abort(self) -> bool:
        return False

    def _check_reliance(self) -> None:
        for uuid in self.step.relies_on:
            other = objects.Action.get_by_uuid(context.make_context(), uuid)
            if other.state != objects.action.State.SUCCEEDED:
                name = other.input_parameters.get("resource_name")
                raise Skip(
                    Outcome.RELIANCE_UNMET(
                        action=other.action_type, subject=name, state=other.state
                    )
                )

    def _check_through_outage(self) -> None:
        """A plan waits out a long outage once, and not again for each of its steps."""
        is_known = time.monotonic() - Action._outage_seen_s < CONF.dsm.outage_timeout
        try:
            through_outage(self._check_all, patient=not is_known)
        except Unavailable as error:
            Action._outage_seen_s = time.monotonic()
            raise Skip(Outcome.OUTAGE(words=str(error))) from error
        Action._outage_seen_s = -math.inf

    def _check_all(self) -> None:
        self._check_limits()
        self._check_reliance()
        self.check()
        self._check_limits()  # The check can take minutes.

    def _check_limits(self) -> None:
        if why := brake.why_held(self.cloud.compute, self._type, self.input_parameters):
            raise Skip(why)

    @property
    def _type(self) -> str:
        """Watcher does not tell an action by what name it was loaded."""
        return "dsm" + re.sub("[A-Z]", r"_\g<0>", type(self).__name__).lower()

    @contextlib.contextmanager
    def _in_watchers_terms(self, on_skip: type[Exception]) -> Iterator[None]:
        """Watcher shows the message of its own exceptions only."""
        self._requests: list[str] = []
        WRITE_REQUESTS.set(self._requests)
        try:
            yield
        except Exception as error:
            is_outage = isinstance(error, Unavailable)
            cause = DsmError(Outcome.OUTAGE(words=str(error))) if is_outage else error
            kind = on_skip if isinstance(error, Skip) else exception.WatcherException
            self._has_failed = kind is not exception.ActionSkipped
            self._log("FAILED" if self._has_failed else "SKIPPED", status.explain(cause))
            raise kind(status.of_action(cause)) from error

    def _log(self, outcome: str, message: str | None = None) -> None:
        """As JSON, so that no name can break the line."""
        step = self.input_parameters
        entry = {"action": self._type, "outcome": outcome, "message": message}
        entry |= {name: step[name] for name in LOGGED if name in step}
        LOG.info("DSM step: %s", json.dumps(entry | {"requests": self._requests}))


def wait_for(outcome: Callable[[], Result | None], timeout_s: float) -> Result | None:
    """At Watcher's own pace."""
    return waiting.wait_for(outcome, timeout_s, CONF.nova.migration_interval)


def why_failed(compute: Compute, server_id: str, request_id: str) -> str | None:
    """Nova's words for the failure of a server action, if it has any."""
    return wait_for(lambda: compute.failure(server_id, request_id), CAUSE_TIMEOUT_S)


def through_outage(call: Callable[[], Result], patient: bool = True) -> Result:
    """Call again for as long as a short outage lasts."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unavailable),
        wait=tenacity.wait_fixed(CONF.nova.migration_interval),
        stop=tenacity.stop_after_delay(CONF.dsm.outage_timeout if patient else 0),
        before_sleep=tenacity.before_sleep_log(LOG, log.INFO),
        reraise=True,
    )(call)

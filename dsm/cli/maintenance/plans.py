"""Have Watcher make a plan, and see it through."""

import math
from typing import Any

from dsm.cli import common, output
from dsm.core.errors import DsmError
from dsm.openstack.actions import NOTE, words
from dsm.openstack.api import Document
from dsm.openstack.waiting import wait_for
from dsm.openstack.watcher import LIVE, Watcher
from dsm.report.wording import grouped

RUNNING = (*LIVE, "CANCELLING")
AUDIT_TIMEOUT_S = 1800


class ActionPlan:
    def __init__(self, watcher: Watcher, document: Document) -> None:
        self._watcher, self._document = watcher, document
        self._path = f"/v1/action_plans/{document['uuid']}"
        actions = self._actions()
        self.steps = [one for one in actions if one["action_type"] != NOTE]
        self.notes = [n for one in actions for n in one["input_parameters"].get("notes", ())]

    @classmethod
    def make(cls, watcher: Watcher, strategy: str, parameters: dict[str, Any]) -> "ActionPlan":
        body = {"goal": strategy, "strategy": strategy, "parameters": parameters}
        # Without `force`, a plan that runs anywhere in the cloud would cancel the audit.
        uuid = watcher.post("/v1/audits", body | {"audit_type": "ONESHOT", "force": True})["uuid"]

        def ended() -> Document | None:
            _require(watcher, "watcher-decision-engine")
            audit = watcher.get(f"/v1/audits/{uuid}")
            return None if audit["state"] in LIVE else audit

        audit = wait_for(ended, AUDIT_TIMEOUT_S) or {"state": "still running"}
        if audit["state"] != "SUCCEEDED":
            cause = audit.get("status_message") or "See watcher-decision-engine's log."
            raise DsmError(f"Audit {uuid} is {audit['state']}. {cause}")
        return cls(watcher, watcher.plans(audit_uuid=uuid)[-1])

    @classmethod
    def running(cls, watcher: Watcher, strategy: str) -> list["ActionPlan"]:
        return [cls(watcher, p) for p in watcher.plans(strategy=strategy) if p["state"] in RUNNING]

    def run(self) -> None:
        self._watcher.post(f"{self._path}/start", None)
        self.follow()

    def follow(self) -> None:
        """Print each step as it ends. The plan goes on without this process."""
        shown: set[str] = set()

        def has_ended() -> bool:
            _require(self._watcher, "watcher-applier")
            state = self._watcher.get(self._path)["state"]
            self.steps = [one for one in self._actions() if one["action_type"] != NOTE]
            for step in self.steps:
                if step["state"] not in RUNNING and step["uuid"] not in shown:
                    shown.add(step["uuid"])
                    ending = f"{step['state'].lower()}. {words(step['status_message'])}".strip()
                    output.print_line(f"[{len(shown)}/{len(self.steps)}] {_title(step)}: {ending}")
            if state in ("CANCELLED", "SUPERSEDED"):
                raise DsmError(f"Action plan {self._document['uuid']} is {state}.")
            return state not in RUNNING

        output.print_line(f"Action plan {self._document['uuid']}")
        # Watcher is slow to list many actions.
        wait_for(has_ended, math.inf, interval_s=2 + len(self.steps) / 20)

    def discard(self) -> None:
        """So that nobody starts the plan of a dry run."""
        self._watcher.delete(self._path)
        self._watcher.delete(f"/v1/audits/{self._document['audit_uuid']}")

    def print_steps(self) -> None:
        rows = [[_title(step), step["input_parameters"]["reason"]] for step in self.steps]
        if rows:
            common.print_table(["Step", "Reason"], rows)

    def print_notes(self) -> None:
        if rows := grouped((note["subject"], note["text"]) for note in self.notes):
            common.print_table(["Subject", "Note"], rows)

    def _actions(self) -> list[Document]:
        return self._watcher.actions(action_plan_uuid=self._document["uuid"])


def _title(action: Document) -> str:
    step = action["input_parameters"]
    title = f"{action['action_type'].removeprefix('dsm_')} {step['resource_name']}"
    if "destination" in step:
        title += f" from {step['source']} to {step['destination']}" + ", cold" * step["cold"]
    return title


def _require(watcher: Watcher, name: str) -> None:
    services = watcher.listed("services", "services", "id")
    if not any(one["name"] == name and one["status"] == "ACTIVE" for one in services):
        raise DsmError(f"No {name} is running. Start it, and run this command again.")

"""The calls that DSM's commands make to Watcher."""

from typing import Any

from dsm.openstack.api import Api, Document

LIVE = ("PENDING", "ONGOING")  # Of an audit, a plan or an action.


class Watcher(Api):
    name = "Watcher"
    service_type = "infra-optim"
    microversion = "1.5"  # Shows the status message of an audit or an action.

    def listed(self, path: str, key: str, marker: str = "uuid", **filters: Any) -> list[Document]:
        return list(self.pages(f"/v1/{path}", key, marker, **filters))

    def audits(self, **filters: Any) -> list[Document]:
        return self.listed("audits/detail", "audits", **filters)

    def plans(self, **filters: Any) -> list[Document]:
        return self.listed("action_plans/detail", "action_plans", **filters)

    def actions(self, **filters: Any) -> list[Document]:
        return self.listed("actions/detail", "actions", **filters)

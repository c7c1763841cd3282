"""Watcher's own audit handlers and database in this process, over a cloud held in memory."""

import atexit
import dataclasses
import functools
import tempfile
import unittest
import uuid
from unittest import mock

import numpy as np
from watcher import objects
from watcher.common import config, context, rpc
from watcher.db.sqlalchemy import migration
from watcher.decision_engine import sync
from watcher.decision_engine.audit.continuous import ContinuousAuditHandler

from dsm.core.model.usage import Usage
from dsm_watcher import connection
from dsm_watcher.options import CONF
from dsm_watcher.strategies import base
from tests.unit.openstack.documents import inventory, node, server


@functools.cache
def start_watcher():
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    config.parse_args(["watcher"], default_config_files=[], default_config_dirs=[])
    CONF.set_override("connection", f"sqlite:///{folder.name}/watcher.sqlite", "database")
    CONF.set_override("sqlite_synchronous", False, "database")
    CONF.set_override("transport_url", "fake:/")
    CONF.set_override("driver", ["noop"], "oslo_messaging_notifications")
    rpc.init(CONF)
    objects.register_all()
    migration.create_schema()
    sync.Syncer().sync()


class SteadyLoad:
    """Telemetry in which each server uses `share` of its vCPUs."""

    share = 0.1
    averaged = False

    def __init__(self, servers):
        self.servers = servers

    def server_use(self, servers, window):
        return self._usage([1] * len(servers), window)

    def host_use(self, hosts, window):
        return self._usage([sum(s.host == h.name for s in self.servers) for h in hosts], window)

    def resident(self, servers, window):
        return None

    def _usage(self, counts, window):
        rows = np.outer(counts, np.ones(window.samples))
        return Usage(rows * 4 * self.share, rows * 2048, rows[:, :0])


class EngineTestCase(unittest.TestCase):
    """Host a holds four servers, and is hot when `load.share` is high. Host b is empty."""

    def setUp(self):
        start_watcher()
        self.context = context.make_context()
        self.inventory = inventory([node("a"), node("b")], [server(f"s{n}") for n in range(4)])
        self.load = SteadyLoad(self.inventory.servers)
        self.patch(base, "read_inventory", self._read)
        for name, value in (("telemetry", self.load), ("cloud", None), ("list_cache", None)):
            self.patch(connection, name, lambda value=value: value)
        self.addCleanup(self._forget_actions)

    def patch(self, owner, name, value):
        patcher = mock.patch.object(owner, name, value)
        patcher.start()
        self.addCleanup(patcher.stop)

    def configure(self, **options):
        for name, value in options.items():
            CONF.set_override(name, value, "dsm")
            self.addCleanup(CONF.clear_override, name, "dsm")

    def create_audit(self, name="dsm_balance", **parameters):
        strategy = objects.Strategy.get_by_name(self.context, name)
        self.audit = objects.Audit(
            self.context,
            name=str(uuid.uuid4()),
            audit_type="CONTINUOUS",
            interval="300",
            state="PENDING",
            goal_id=strategy.goal_id,
            strategy_id=strategy.id,
            parameters=parameters,
            scope=[],
            auto_trigger=False,
        )
        self.audit.create()

    def run_audit(self):
        """Returns the audit as it is stored afterwards."""
        ContinuousAuditHandler().execute(self.audit, self.context)
        return objects.Audit.get_by_uuid(self.context, self.audit.uuid)

    def plans(self):
        own = {"audit_id": self.audit.id}
        return objects.ActionPlan.list(self.context, filters=own, sort_key="id", sort_dir="asc")

    def actions(self, kind):
        """Of the newest plan."""
        own = {"action_plan_id": self.plans()[-1].id}
        stored = objects.Action.list(self.context, filters=own, eager=True)
        return [action for action in stored if action.action_type == kind]

    def _read(self, *_, **__):
        return dataclasses.replace(self.inventory, migrations=[])

    def _forget_actions(self):
        for action in objects.Action.list(self.context):
            action.destroy()

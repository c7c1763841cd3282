"""The telemetry driver of a sandbox that has no Prometheus."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from oslo_config import cfg

from dsm.core.errors import Unavailable
from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Floats, Usage, latest
from dsm.telemetry.base import Reading, Telemetry, Window
from dsm.telemetry.grid import moments
from dsm_sandbox.world import Fault, World

FOLDER = cfg.StrOpt("folder", help="The state folder of the sandbox whose load is read.")
SAMPLE_INTERVAL_S = 5
LOOK_BACK_S = 900


class SandboxTelemetry(Telemetry):
    """Reads the simulated load from the sandbox's state folder."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf)
        conf.register_opt(FOLDER, group="dsm_sandbox")

    def readings(self) -> dict[str, Reading]:
        world = self._world()
        use = world.usage(time.time() - np.arange(LOOK_BACK_S, -1, -SAMPLE_INTERVAL_S)).hosts
        readings = {}
        for host in world.hosts():
            if host.name in use:
                (cores, memory_mb), (age, _) = latest(use[host.name])
                if np.isfinite(age):
                    readings[host.name] = Reading(
                        age_s=age * SAMPLE_INTERVAL_S,
                        cpu_share=cores / host.cpus,
                        memory_used_mb=memory_mb,
                        memory_total_mb=host.memory_mb,
                        disk_share=0.0,
                        network_share=0.0,
                    )
        return readings

    def host_use(self, hosts: Sequence[Host], window: Window) -> Usage:
        use = self._world().usage(moments(window)).hosts
        return _rows(use, [host.name for host in hosts], window)

    def server_use(self, servers: Sequence[Server], window: Window) -> Usage:
        use = self._world().usage(moments(window)).servers
        return _rows(use, [server.id for server in servers], window)

    def resident(self, servers: Sequence[Server], window: Window) -> Floats:
        held = self._world().usage(moments(window)).resident
        rows = [held.get(server.id, np.full(window.samples, np.nan)) for server in servers]
        return np.reshape(rows, (len(servers), window.samples))

    def series(self, query: str, window: Window) -> Floats:
        return self._world().series(query, moments(window))

    def _world(self) -> World:
        folder = self.conf.dsm_sandbox.folder
        if not folder or not (Path(folder) / "sandbox.json").exists():
            raise Unavailable(f"[dsm_sandbox] folder is {folder}, which holds no sandbox.")
        world = World(Path(folder))
        if world.is_broken(Fault.TELEMETRY_DOWN):
            raise Unavailable("The sandbox's telemetry is down (a simulated fault).")
        return world


def _rows(use: dict[str, Floats], names: list[str], window: Window) -> Usage:
    meters = np.full((2, len(names), window.samples), np.nan)
    for row, name in enumerate(names):
        meters[:, row] = use.get(name, np.nan)
    return Usage(meters[0], meters[1], np.empty((len(names), 0)))

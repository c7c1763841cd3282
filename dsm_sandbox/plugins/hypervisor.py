"""A Nova driver whose servers are rows in the simulated world."""

import time
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from nova import context as nova_context
from nova import exception, objects
from nova.compute import power_state, task_states
from nova.image import glance
from nova.virt import fake

from dsm_sandbox.processes import SandboxError, wait_for
from dsm_sandbox.world import Fault, World

#: Server metadata that sets the load at boot: a share, or a trace of them with commas between.
LOAD_KEYS = {"cpu": "sandbox_cpu", "memory": "sandbox_memory", "cache": "sandbox_cache"}
ROLLBACK_TO_ERROR_S = 0.5
FAULT = "simulated fault"


class Hypervisor(fake.FakeDriver):
    def init_host(self, host: str) -> None:
        super().init_host(host)
        self.world = World(Path.cwd())
        size = next(each for each in self.world.hosts() if each.name == host)
        self.vcpus, self.memory_mb, self.local_gb = size.cpus, size.memory_mb, size.disk_gb
        self.resources = fake.Resources(self.vcpus, self.memory_mb, self.local_gb)
        self._cpu_time = (time.time(), 0.0, 0.0)
        self._aborted: set[str] = set()
        admin = nova_context.get_admin_context()
        # After a restart of Nova, the node and its servers are still there.
        known = objects.ComputeNodeList.get_all(admin)
        self._uuid = next((node.uuid for node in known if node.host == host), str(uuid.uuid4()))
        for server in objects.InstanceList.get_by_host(admin, host):
            guest = fake.FakeInstance(server.name, server.power_state, server.uuid)
            self.instances[server.uuid] = guest

    def get_nodenames_by_uuid(self, refresh: bool = False) -> dict[str, str]:
        return {self._uuid: self._host}

    def get_available_resource(self, nodename: str) -> dict[str, Any]:
        return {**super().get_available_resource(nodename), "uuid": self._uuid}

    def get_host_uptime(self) -> str:
        return "simulated"

    def get_host_cpu_stats(self) -> dict[str, int]:
        """Feed Nova's own CPU monitor, so that its MetricsWeigher can be compared."""
        now, (then, busy_ns, idle_ns) = time.time(), self._cpu_time
        cores = np.nan_to_num(self.world.usage(np.array([now])).hosts[self._host][0, 0])
        busy_ns += cores * (now - then) * 1e9
        idle_ns += (self.vcpus - cores) * (now - then) * 1e9
        self._cpu_time = (now, busy_ns, idle_ns)
        return {
            "user": int(busy_ns),
            "idle": int(idle_ns),
            "kernel": 0,
            "iowait": 0,
            "frequency": 1,
        }

    def spawn(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        self._hold(Fault.BUILD_HANGS, instance)
        if self._is_broken(Fault.BUILD_FAILS, instance):
            raise exception.BuildAbortException(instance_uuid=instance.uuid, reason=FAULT)
        if self._is_broken(Fault.SPAWN_FAILS, instance):
            raise exception.InternalError(FAULT)
        is_new = not self.world.has_run(instance.uuid)
        super().spawn(context, instance, *args, **kwargs)
        self._place(instance)
        metadata = instance.metadata
        load = {
            name: metadata[key].split(",") for name, key in LOAD_KEYS.items() if key in metadata
        }
        if load and is_new:
            try:
                self.world.set_load(instance.uuid, **load)
            except (ValueError, SandboxError) as error:
                raise exception.BuildAbortException(
                    instance_uuid=instance.uuid, reason=f"bad load in its metadata: {error}"
                ) from error

    def destroy(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        self.instances.pop(instance.uuid, None)
        self.world.halt(instance.uuid, self._host)

    def power_off(self, instance: Any, *args: Any, **kwargs: Any) -> None:
        self._hold(Fault.SHUTDOWN_HANGS, instance)
        if instance.uuid in self.instances:
            self._place(instance, running=False)

    def power_on(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        self._place(instance)

    def pause(self, instance: Any) -> None:
        self.instances[instance.uuid].state = power_state.PAUSED

    def unpause(self, instance: Any) -> None:
        self.instances[instance.uuid].state = power_state.RUNNING

    def snapshot(self, context: Any, instance: Any, image_id: str, update_task_state: Any) -> None:
        update_task_state(task_state=task_states.IMAGE_PENDING_UPLOAD)
        update_task_state(
            task_state=task_states.IMAGE_UPLOADING, expected_state=task_states.IMAGE_PENDING_UPLOAD
        )
        with Path(__file__).open("rb") as any_bytes:
            formats = {"disk_format": "raw", "container_format": "bare"}
            glance.API().update(context, image_id, formats, any_bytes)

    def live_migration(
        self,
        context: Any,
        instance: Any,
        dest: str,
        post_method: Any,
        recover_method: Any,
        block_migration: bool = False,
        migrate_data: Any = None,
    ) -> None:
        self._hold(Fault.MIGRATION_HANGS, instance, dest)
        if self._is_broken(Fault.MIGRATION_STALLS, instance, dest):
            record = migrate_data.migration
            record.memory_total = record.memory_remaining = instance.flavor.memory_mb * 2**20
            record.save()
            self._hold(Fault.MIGRATION_STALLS, instance, dest)
        if self._is_broken(Fault.MIGRATION_KILLS, instance, dest):
            self.destroy(context, instance)
        aborted, gone = instance.uuid in self._aborted, instance.uuid not in self.instances
        faults = (Fault.MIGRATION_FAILS, Fault.HOST_DOWN)
        if aborted or gone or any(self._is_broken(fault, instance, dest) for fault in faults):
            self._aborted.discard(instance.uuid)
            status = "cancelled" if aborted else "failed"
            recover_method(context, instance, dest, migrate_data, migration_status=status)
            # Nova's libvirt driver raises after the rollback too, which puts the server in ERROR.
            time.sleep(ROLLBACK_TO_ERROR_S)
            raise exception.MigrationError(reason=FAULT)
        post_method(context, instance, dest, block_migration, migrate_data)
        self.instances.pop(instance.uuid, None)

    def live_migration_abort(self, instance: Any) -> None:
        self._aborted.add(instance.uuid)

    def post_live_migration_at_destination(self, context: Any, instance: Any, *_: Any) -> None:
        self._place(instance)
        if instance.power_state == power_state.PAUSED:
            self.pause(instance)

    def cleanup(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        """There are no disks to remove."""

    def migrate_disk_and_power_off(self, context: Any, instance: Any, *_: Any, **__: Any) -> None:
        self._hold(Fault.RESIZE_HANGS, instance)
        if self._is_broken(Fault.RESIZE_FAILS, instance):
            raise exception.InstanceFaultRollback(exception.ResizeError(reason=FAULT))
        self._place(instance, running=False)

    def finish_migration(
        self,
        context: Any,
        migration: Any,
        instance: Any,
        disk_info: Any,
        network_info: Any,
        image_meta: Any,
        resize_instance: bool,
        allocations: Any,
        block_device_info: Any = None,
        power_on: bool = True,
        **_: Any,
    ) -> None:
        self._place(instance, power_on and not self._is_broken(Fault.RESIZE_LEAVES_OFF, instance))
        # With libvirt, an event brings Nova this news.
        instance.power_state = self.instances[instance.uuid].state

    def finish_revert_migration(
        self,
        context: Any,
        instance: Any,
        network_info: Any,
        migration: Any,
        block_device_info: Any = None,
        power_on: bool = True,
        **_: Any,
    ) -> None:
        self._place(instance, power_on)
        instance.power_state = self.instances[instance.uuid].state

    def _place(self, server: Any, running: bool = True) -> None:
        state = power_state.RUNNING if running else power_state.SHUTDOWN
        self.instances[server.uuid] = fake.FakeInstance(server.name, state, server.uuid)
        if running:
            self.world.run(server.uuid, self._host, server.flavor.vcpus, server.flavor.memory_mb)
        else:
            self.world.halt(server.uuid, self._host)

    def _is_broken(self, fault: Fault, server: Any, *hosts: str) -> bool:
        return self.world.is_broken(fault, server.uuid, server.display_name, self._host, *hosts)

    def _hold(self, fault: Fault, server: Any, *hosts: str) -> None:
        wait_for(
            lambda: server.uuid in self._aborted or not self._is_broken(fault, server, *hosts),
            f"a repair ({fault.value})",
        )

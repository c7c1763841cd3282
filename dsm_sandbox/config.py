"""The configuration files of a sandbox."""

import contextlib
import sqlite3
import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from dsm_sandbox.mariadb import MariaDB
from dsm_sandbox.settings import AUDIT_INTERVAL_S, POLLING_INTERVAL_S, Conf, State

DATABASES = (
    "keystone",
    "placement",
    "glance",
    "neutron",
    "nova-api",
    "nova",
    "nova-cell0",
    "watcher",
)
#: Where the wheels put their paste files.
SHIPPED = Path(sysconfig.get_path("data")) / "etc"

SCHEDULER_REFRESH_S = 1
#: For watcher.conf. A simulated server is up at once, and a real one has no history.
SIMULATED_PACE = {"resize_settle_time": 0, "resize_report_time": 0}
REAL_PACE = {
    "sample_interval": AUDIT_INTERVAL_S,
    "resize_settle_time": 2 * POLLING_INTERVAL_S,
    "resize_report_time": 2 * AUDIT_INTERVAL_S,
}
#: As in etc/nova/dsm.conf, which is not installed with the package.
DSM_SCHEDULER: Conf = {
    "filter_scheduler": {
        "available_filters": ["nova.scheduler.filters.all_filters", "dsm_nova.filters.all_filters"],
        "enabled_filters": "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,"
        "ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,"
        "DsmCpuFilter,DsmMemoryFilter,DsmLoadFilter",
        "weight_classes": "nova.scheduler.weights.all_weighers,dsm_nova.weights.all_weighers",
        "ram_weight_multiplier": 0,
        "cpu_weight_multiplier": 0,
        "disk_weight_multiplier": 0,
        "io_ops_weight_multiplier": 0,
        "hypervisor_version_weight_multiplier": 0,
        "soft_affinity_weight_multiplier": 100,
        "soft_anti_affinity_weight_multiplier": 100,
    }
}


def create_databases(folder: Path) -> None:
    (folder / "db").mkdir()
    for name in DATABASES:
        with contextlib.closing(sqlite3.connect(folder / "db" / f"{name}.sqlite")) as file:
            file.execute("PRAGMA journal_mode = WAL")


def write_all(folder: Path, state: State) -> None:
    settings = state.settings
    scheduler = DSM_SCHEDULER if settings.dsm else {}
    files = {
        "keystone": [keystone(folder)],
        "placement": [{"placement_database": database(folder, "placement")}],
        "glance-api": [glance(folder)],
        "neutron": [neutron(folder)],
        "nova": [nova(folder, state), telemetry(folder, state), scheduler, settings.nova_conf],
        "watcher": [watcher(folder, state), telemetry(folder, state), settings.watcher_conf],
    }
    (folder / "etc").mkdir(exist_ok=True)
    for name, layers in files.items():
        (folder / "etc" / f"{name}.conf").write_text(render(common(folder, state), *layers))
    (folder / "etc" / "api-paste.ini").write_text((SHIPPED / "nova" / "api-paste.ini").read_text())
    cloud = {"auth": state.credentials(), "region_name": "RegionOne"}
    (folder / "clouds.yaml").write_text(yaml.safe_dump({"clouds": {"dsm-sandbox": cloud}}))


def write_tempest(folder: Path, state: State, image_id: str) -> None:
    settings: Conf = {
        "DEFAULT": {"log_dir": folder / "log", "log_file": "tempest.log"},
        "oslo_concurrency": {"lock_path": folder / "run"},
        "auth": {
            "admin_username": "admin",
            "admin_password": state.password,
            "admin_project_name": "admin",
            "create_isolated_networks": False,
        },
        "identity": {"uri_v3": state.url("identity")},
        "compute": {
            "image_ref": image_id,
            "image_ref_alt": image_id,
            "flavor_ref": "small",
            "flavor_ref_alt": "medium",
            "fixed_network_name": "sandbox",
            "min_compute_nodes": len(state.settings.hosts),
            "max_microversion": "latest",
        },
        "compute-feature-enabled": {"resize": True, "console_output": False},
        "network-feature-enabled": {"api_extensions": "binding,port-security,security-group"},
        "validation": {"run_validation": False},
        "service_available": {"neutron": True, "cinder": False, "swift": False, "horizon": False},
        "dsm": {
            "hosts": ",".join(host.name for host in state.settings.hosts[:2]),
            "telemetry_timeout": 120,
            "telemetry_interval": 2,
        },
    }
    (folder / "etc" / "tempest.conf").write_text(render(settings))


def render(*layers: Conf) -> str:
    """Return an oslo.config file, in which later layers override earlier ones."""
    sections: Conf = {}
    for layer in layers:
        for section, options in layer.items():
            sections.setdefault(section, {}).update(options)
    lines = []
    for section, options in sections.items():
        lines.append(f"[{section}]")
        for option, value in options.items():
            values = value if isinstance(value, list) else [value]
            lines += [f"{option} = {each}" for each in values if each is not None]
        lines.append("")
    return "\n".join(lines)


def database(folder: Path, name: str) -> dict[str, object]:
    state = State.read(folder)
    if state.settings.mariadb and name != "neutron":  # Its migrations take minutes.
        return {"connection": MariaDB(folder, state.password).url(name)}
    return {
        "connection": f"sqlite:///{folder}/db/{name}.sqlite?timeout=60",
        "sqlite_synchronous": False,
    }


def account(state: State, user: str) -> dict[str, object]:
    return {
        "auth_type": "password",
        **state.credentials(user, "service"),
        "region_name": "RegionOne",
    }


def common(folder: Path, state: State) -> Conf:
    return {
        "DEFAULT": {
            "transport_url": state.transport_url,
            "host": "controller",
            "state_path": folder,
        },
        "oslo_concurrency": {"lock_path": folder / "run"},
        "keystone_authtoken": {
            **account(state, "nova"),
            "www_authenticate_uri": state.url("identity"),
            "service_token_roles_required": True,
        },
    }


def keystone(folder: Path) -> Conf:
    keys = {"key_repository": folder / "keys"}
    return {
        "database": database(folder, "keystone"),
        "cache": {"enabled": True, "backend": "dogpile.cache.memory"},
        # The password is random and long, so a slow hash would add nothing.
        "identity": {"password_hash_rounds": 4},
        "token": {"expiration": 86400},
        "fernet_tokens": keys,
        "fernet_receipts": keys,
        "credential": keys,
    }


def glance(folder: Path) -> Conf:
    return {
        "DEFAULT": {"enabled_backends": "file:file", "enabled_import_methods": "[]"},
        "database": database(folder, "glance"),
        "paste_deploy": {
            "flavor": "keystone",
            "config_file": SHIPPED / "glance/glance-api-paste.ini",
        },
        "glance_store": {"default_backend": "file"},
        "file": {"filesystem_store_datadir": folder / "images"},
        "os_glance_staging_store": {"filesystem_store_datadir": folder / "images" / "staging"},
        "os_glance_tasks_store": {"filesystem_store_datadir": folder / "images" / "tasks"},
    }


def neutron(folder: Path) -> Conf:
    return {
        "DEFAULT": {
            "core_plugin": "ml2",
            "api_paste_config": SHIPPED / "neutron" / "api-paste.ini",
            "notify_nova_on_port_status_changes": False,
            "notify_nova_on_port_data_changes": False,
            "dhcp_agent_notification": False,
            "rpc_workers": 0,
        },
        "database": database(folder, "neutron"),
        "ml2": {
            "type_drivers": "local",
            "tenant_network_types": "local",
            "mechanism_drivers": "dsm_sandbox",
            "extension_drivers": "port_security",
        },
        "quotas": {
            "quota_port": -1,
            "quota_driver": "neutron.db.quota.driver_null.DbQuotaDriverNull",
        },
    }


def nova(folder: Path, state: State) -> Conf:
    refresh_s = POLLING_INTERVAL_S if state.settings.libvirt else SCHEDULER_REFRESH_S
    return {
        "DEFAULT": {
            "compute_driver": "sandbox.Hypervisor",
            "my_ip": "127.0.0.1",
            "vif_plugging_timeout": 0,
            "vif_plugging_is_fatal": False,
            "allow_resize_to_same_host": True,
            "max_concurrent_live_migrations": 5,
            # This task saves deleted servers again, and Watcher then puts them back in its model.
            "instance_delete_interval": -1,
            "heal_instance_info_cache_interval": -1,
            "report_interval": 60,
            "service_down_time": 600,
            "rpc_response_timeout": 300,
        },
        "api_database": database(folder, "nova-api"),
        "database": database(folder, "nova"),
        "compute": {
            "live_migration_wait_for_vif_plug": False,
            "consecutive_build_service_disable_threshold": 0,
        },
        "scheduler": {"workers": state.settings.scheduler_workers},
        "quota": {
            "instances": -1,
            "cores": -1,
            "ram": -1,
            "server_groups": -1,
            "server_group_members": -1,
        },
        "notifications": {"notification_format": "versioned"},
        "oslo_messaging_notifications": {
            "driver": "messagingv2" if state.settings.watcher else "noop"
        },
        # A server here is at its full use at once.
        "dsm_scheduler": {"refresh_interval": refresh_s, "warm_up": 1},
        "libvirt": {"live_migration_permit_auto_converge": True},
        "vnc": {"enabled": False},
        "api": {"response_validation": "ignore"},
        "placement": account(state, "nova"),
        "neutron": account(state, "nova"),
        "service_user": {**account(state, "nova"), "send_service_user_token": True},
    }


def watcher(folder: Path, state: State) -> Conf:
    prometheus = urlsplit(state.prometheus_url)
    clients = ("watcher_clients_auth", "nova", "placement", "keystone")
    return {
        **{section: account(state, "watcher") for section in clients},
        "DEFAULT": {"control_exchange": "watcher"},
        "database": database(folder, "watcher"),
        "watcher_datasources": {"datasources": "prometheus" if prometheus.port else None},
        "prometheus_client": {"host": prometheus.hostname, "port": prometheus.port},
        "collector": {"collector_plugins": "compute"},
        "nova": {
            **account(state, "watcher"),
            "migration_interval": 0.5,
            "migration_max_retries": 600,
        },
        "watcher_decision_engine": {"continuous_audit_interval": 1},
        "watcher_applier": {"workers": 8},
        "watcher_workflow_engines.taskflow": {"max_workers": 8},
        "dsm": REAL_PACE if state.settings.libvirt else SIMULATED_PACE,
    }


def telemetry(folder: Path, state: State) -> Conf:
    if state.prometheus_url:
        interval_s = state.settings.sample_interval_s
        source = {"driver": "prometheus", "url": state.prometheus_url}
        # Twice the spacing, so that a late scrape leaves no poll empty.
        polling_s = POLLING_INTERVAL_S if state.settings.libvirt else 2 * interval_s
        spacing = {"scrape_interval": interval_s, "polling_interval": polling_s}
        return {"dsm_telemetry": {**source, **spacing}}
    return {"dsm_telemetry": {"driver": "sandbox"}, "dsm_sandbox": {"folder": folder}}

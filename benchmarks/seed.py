"""Fill a sandbox's Nova and Placement databases with copies of a real host and server."""

import contextlib
import json
import sqlite3
import uuid

from dsm_sandbox.processes import wait_for


class Copier:
    def __init__(self, database, replacements):
        self.database, self.replacements = database, replacements

    def copy(self, table, key, value, **changes):
        """Copy the rows whose `key` is `value`, and return the id of the last copy."""
        for original in self.database.execute(
            f"SELECT * FROM {table} WHERE {key} = ?", [value]
        ).fetchall():
            row = {
                name: self.renamed(cell) for name, cell in dict(original).items() if name != "id"
            }
            if "uuid" in row and row["uuid"] == original["uuid"]:
                row["uuid"] = str(uuid.uuid4())
            row |= changes
            columns, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
            self.database.execute(
                f"INSERT INTO {table} ({columns}) VALUES ({marks})", [*row.values()]
            )
        return self.database.execute("SELECT last_insert_rowid()").fetchone()[0]

    def renamed(self, cell):
        for old, new in self.replacements.items() if isinstance(cell, str) else ():
            cell = cell.replace(old, new)
        return cell


def seed(sandbox, layout, flavor):
    """`layout` gives the ids of each host's servers. The sandbox's own host is then removed."""
    (model_host,) = sandbox.cloud.services()
    model_server = sandbox.cloud.boot(flavor=flavor, host=model_host)
    # First, since Nova keeps empty tables of the same names.
    path = sandbox.folder / "db" / "placement.sqlite"
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
        database.row_factory = sqlite3.Row
        for name in ("nova-api", "nova"):
            database.execute("ATTACH ? AS ?", [str(path.with_stem(name)), name])
        node = database.execute("SELECT uuid FROM compute_nodes").fetchone()[0]
        provider = database.execute("SELECT id FROM resource_providers").fetchone()[0]
        for host, servers in layout.items():
            names = {model_host: host, node: str(uuid.uuid4())}
            new_node, new_provider = _copy_host(Copier(database, names), model_host, provider)
            for server in servers:
                copier = Copier(database, names | {model_server: server})
                _copy_server(copier, model_server, new_node, new_provider)
        database.execute("UPDATE instances SET updated_at = datetime('now', '-1 day')")
        database.execute("UPDATE resource_providers SET root_provider_id = id")
    sandbox.cloud.compute.delete(f"/servers/{model_server}")
    wait_for(
        lambda: (
            not sandbox.cloud.compute.get(f"/servers?all_tenants=1&host={model_host}").json()[
                "servers"
            ]
        ),
        "the model to go",
    )
    sandbox.set_hosts([])


def _copy_host(copier, host, provider):
    service = copier.copy("services", "host", host)
    # As libvirt's driver reports it. Without it Nova would call each compute service for it.
    stats = json.dumps({"uptime": "12:00:00 up 1 day"})
    node = copier.copy("compute_nodes", "host", host, service_id=service, stats=stats)
    copier.copy("host_mappings", "host", host)
    new = copier.copy("resource_providers", "id", provider)
    for table in ("inventories", "resource_provider_traits"):
        copier.copy(table, "resource_provider_id", provider, resource_provider_id=new)
    return node, new


def _copy_server(copier, server, node, provider):
    copier.copy("instances", "uuid", server, compute_id=node)
    for table in (
        "instance_extra",
        "instance_info_caches",
        "instance_system_metadata",
        "block_device_mapping",
        "instance_mappings",
        "request_specs",
    ):
        copier.copy(table, "instance_uuid", server)
    copier.copy("consumers", "uuid", server)
    copier.copy("allocations", "consumer_id", server, resource_provider_id=provider)

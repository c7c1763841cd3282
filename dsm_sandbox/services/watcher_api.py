"""Watcher's API."""

from dsm_sandbox.services import common

if __name__ == "__main__":
    # Watcher's migrations do not run on SQLite.
    common.script("watcher-applier")
    common.set_up("watcher", common.command("watcher-db-manage", "watcher", "create_schema"))
    common.begin_transactions_with()
    api = common.load_api("watcher", "watcher.wsgi.api", "--config-file", common.conf("watcher"))
    common.serve("watcher-api", api)

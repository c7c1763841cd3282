"""Watcher's API."""

from dsm_sandbox.services import common

if __name__ == "__main__":
    common.script("watcher-applier")
    # Watcher's migrations do not run on SQLite.
    create = "upgrade" if common.STATE.settings.mariadb else "create_schema"
    common.set_up("watcher", common.command("watcher-db-manage", "watcher", create))
    common.begin_transactions_with()
    api = common.load_api("watcher", "watcher.wsgi.api", "--config-file", common.conf("watcher"))
    common.serve("watcher-api", api)

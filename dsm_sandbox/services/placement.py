"""Placement."""

from dsm_sandbox.services import common

if __name__ == "__main__":
    common.set_up("placement", common.command("placement-manage", "placement", "db", "sync"))
    api = common.load_api("placement", "placement.wsgi.api")
    common.serve("placement", common.one_at_a_time(api))

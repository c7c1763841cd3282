"""Neutron's API, with no agents."""

import os

import sqlalchemy

from dsm_sandbox.services import common


def main() -> None:
    from neutron.db.migration.models import head

    # Neutron's migrations do not run on SQLite, and ports refer to models that ML2 never imports.
    schema = head.get_metadata()
    engine = sqlalchemy.create_engine("sqlite:///db/neutron.sqlite")
    common.set_up("neutron", lambda: schema.create_all(engine))
    sqlalchemy.orm.configure_mappers()
    common.begin_transactions_with()
    os.environ["OS_NEUTRON_CONFIG_FILES"] = "neutron.conf"
    common.serve("neutron", common.load_api("neutron", "neutron.wsgi.api"))


if __name__ == "__main__":
    main()

"""Placement, one request at a time: it nests transactions, which SQLite cannot run side by side."""

import threading
from typing import Any

from dsm_sandbox.services import common


def main() -> None:
    common.set_up("placement", common.command("placement-manage", "placement", "db", "sync"))
    api = common.load_api("placement", "placement.wsgi.api")
    turn = threading.Lock()

    def one_at_a_time(environ: Any, start_response: Any) -> Any:
        with turn:
            return api(environ, start_response)

    common.serve("placement", one_at_a_time)


if __name__ == "__main__":
    main()

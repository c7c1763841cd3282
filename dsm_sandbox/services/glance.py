"""Glance, with its images in the state folder."""

import io
from typing import Any

from dsm_sandbox.services import common


def main() -> None:
    common.set_up("glance", common.command("glance-manage", "glance-api", "db", "sync"))
    common.begin_transactions_with()
    api = common.load_api("glance", "glance.wsgi.api")

    def buffered(environ: Any, start_response: Any) -> Any:
        # Glance closes an upload's stream, which would close the client's connection under it.
        body = environ["wsgi.input"].read()
        environ.update({"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))})
        return api(environ, start_response)

    common.serve("glance", buffered)


if __name__ == "__main__":
    main()

"""One JSON client for Nova, Placement and Watcher, on Tempest's own."""

import json
from typing import Any

from tempest import config
from tempest.lib.common import rest_client

CONF = config.CONF
Record = dict[str, Any]


class Client(rest_client.RestClient):
    def __init__(self, auth_provider: Any, service: str, version: str) -> None:
        super().__init__(
            auth_provider,
            service,
            CONF.compute.region or CONF.identity.region,
            endpoint_type=CONF.compute.endpoint_type,
            **config.service_client_config(),
        )
        self._version = {"OpenStack-API-Version": f"{service} {version}"}

    def call(self, method: str, path: str, body: object = None) -> Record:
        text = None if body is None else json.dumps(body)
        _, reply = self.request(
            method, path, extra_headers=True, headers=dict(self._version), body=text
        )
        return json.loads(reply) if reply else {}

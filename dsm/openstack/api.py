"""One OpenStack API over a keystoneauth adapter: JSON in and out, and errors in its own words."""

import re
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import datetime, timezone
from typing import Any

import msgspec
from keystoneauth1 import exceptions
from keystoneauth1.adapter import Adapter
from requests import Response

from dsm.core.errors import DsmError, Unavailable

Document = dict[str, Any]

# keystoneauth waits for ever by default, and one hung call would end a continuous audit.
DEFAULT_TIMEOUT_S = 300
# Nova hands back half a surrogate pair if a tenant sent one, and that is not Unicode. An escaped
# backslash and a whole pair are matched too, so that no match begins inside them.
_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)
# Collects the ids of the requests that ask for a change, for whoever has put a list in it.
WRITE_REQUESTS: ContextVar[list[str]] = ContextVar("write_requests")


class Refused(DsmError):
    """The service understood a request and turned it down."""


class NotFound(Refused):
    """The thing does not exist, or no longer does."""


class TooOld(Refused):
    """The service does not have the microversion."""


class Api:
    """Keyword arguments become the query string."""

    name: str
    service_type: str
    microversion: str | None = None

    def __init__(self, session: Any, **endpoint: Any) -> None:
        """`endpoint` takes an adapter's `interface`, `region_name` and `endpoint_override`."""
        self.session, self.endpoint = session, endpoint
        self._adapter = Adapter(session, service_type=self.service_type, **endpoint)

    def get(self, path: str, microversion: str | None = None, **query: Any) -> Any:
        # Only a read is safe to send twice.
        retries = {"connect_retries": 2, "status_code_retries": 2}
        return self._decode(self.request("GET", path, microversion, params=query, **retries))

    def post(self, path: str, body: Any) -> Any:
        return self._decode(self.request("POST", path, json=body))

    def put(self, path: str, body: Any = None) -> Any:
        return self._decode(self.request("PUT", path, json=body))

    def delete(self, path: str) -> None:
        self.request("DELETE", path)

    def pages(self, path: str, key: str, marker: str = "id", **query: Any) -> Iterator[Document]:
        """Every item of a list. Its `next` links are not followed: behind a proxy they mislead."""
        while True:
            page = self.get(path, **query)
            yield from page[key]
            links = page.get(f"{key}_links", ())
            if not page[key] or not ("next" in page or any(x["rel"] == "next" for x in links)):
                return
            query["marker"] = page[key][-1][marker]

    def request(
        self, method: str, path: str, microversion: str | None = None, **options: Any
    ) -> Response:
        try:
            response = self._adapter.request(
                path,
                method,
                microversion=microversion or self.microversion,
                headers={"Accept": "application/json"},
                timeout=self.session.timeout or DEFAULT_TIMEOUT_S,
                raise_exc=False,
                log=False,  # A list of servers holds their user data.
                **options,
            )
        except exceptions.ClientException as error:
            raise Unavailable(f"{self.name} cannot be reached: {error}") from error
        if method != "GET" and (request_id := response.headers.get("x-openstack-request-id")):
            WRITE_REQUESTS.get([]).append(request_id)
        if response.ok:
            return response
        words = _complaint(response)
        if response.status_code >= 500 or response.status_code in (401, 429):
            raise Unavailable(f"{self.name} answered {response.status_code} to {path}: {words}")
        kind = {404: NotFound, 406: TooOld}.get(response.status_code, Refused)
        raise kind(f"{self.name} says: {words}")

    def _decode(self, response: Response) -> Any:
        text = _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], response.content)
        try:
            return msgspec.json.decode(text or b"null")
        except msgspec.DecodeError:
            raise Unavailable(f"{self.name}'s answer from {response.url} is not JSON.") from None


def parse_time(text: str) -> datetime:
    """Nova's times are UTC, whether or not they say so."""
    return msgspec.convert(text, datetime).replace(tzinfo=timezone.utc)


def format_time(time: datetime) -> str:
    return f"{time.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def _complaint(response: Response) -> str:
    """Nova wraps its message in an object named after the status, and Placement in a list."""
    try:
        (error,) = response.json().values()
        if isinstance(error, str):  # Watcher and Ironic send JSON within JSON.
            error = {"message": msgspec.json.decode(error)["faultstring"]}
        words = error[0]["detail"] if isinstance(error, list) else error["message"]
    except (ValueError, LookupError, TypeError, AttributeError):
        words = response.reason
    return " ".join(str(words).split())

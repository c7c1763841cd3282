"""The answering end of `channel`."""

import asyncio
import collections
import socket
import typing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import msgspec
from aiohttp import web
from oslo_log import log

from dsm.core.errors import DsmError, InvalidInput
from dsm_docker import channel
from dsm_docker.records import NoRoom

LOG = log.getLogger(__name__)

# A move waits on the other node's threads, so two nodes must never both run out.
THREADS = 1000
LARGEST_ARGUMENTS_BYTES = 2**26


def listen(address: str) -> socket.socket:
    try:
        family = socket.getaddrinfo(*channel.endpoint(address))[0][0]
        listener = socket.create_server(channel.endpoint(address), family=family)
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {address}: {error}.") from None
    for option in channel.SOCKET_OPTIONS:  # Its connections inherit them.
        listener.setsockopt(*option)
    return listener


async def serve(
    listener: socket.socket, key: channel.Key, calls: Iterable[Callable[..., Any]]
) -> None:
    """Until cancelled. Annotations validate the arguments of a call, whose last may be `body`."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    application = web.Application(client_max_size=LARGEST_ARGUMENTS_BYTES)
    application.add_routes(map(_route, calls))
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=key.server).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def _route(call: Callable[..., Any]) -> web.RouteDef:
    types = typing.get_type_hints(call, include_extras=True)
    del types["return"]
    streams = bool(types.pop("body", None))
    decoder = msgspec.json.Decoder(tuple[tuple(types.values())])  # type: ignore[misc]

    def answer(listed: str | bytes, body: Iterator[bytes]) -> web.Response:
        try:
            arguments = decoder.decode(listed)
            result = call(*arguments, body) if streams else call(*arguments)
            return web.Response(body=msgspec.json.encode(result), content_type="application/json")
        except Exception as error:
            if not isinstance(error, DsmError):
                LOG.exception("`%s` failed.", call.__name__)
            status = channel.NO_ROOM if isinstance(error, NoRoom) else HTTPStatus.CONFLICT
            return web.Response(status=status, text=channel.in_words(error))
        finally:
            collections.deque(body, 0)  # The caller listens only once it has sent it all.

    async def handle(request: web.Request) -> web.Response:
        listed = request.query.get("arguments", "") if streams else await request.read()
        body = _chunks(request, asyncio.get_running_loop())
        return await asyncio.to_thread(answer, listed, body)

    return web.route("PUT" if streams else "POST", f"/v1/{call.__name__}", handle)


def _chunks(request: web.Request, loop: asyncio.AbstractEventLoop) -> Iterator[bytes]:
    """The body, for a thread. It raises if the connection is cut before the end."""

    def read() -> bytes:
        reading = asyncio.wait_for(request.content.read(channel.CHUNK_BYTES), channel.ANSWER_S)
        return asyncio.run_coroutine_threadsafe(reading, loop).result()

    yield from iter(read, b"")

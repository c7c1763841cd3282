"""A message broker that needs nothing but Python.

A client sends the password on a line, and then lines of `verb<TAB>key<TAB>body`:

listen  join the group that the body names
offer   send the body to one member of each group that listens to the key
queue   the same, but keep it until somebody listens
"""

import asyncio
import hmac
from collections import defaultdict, deque
from pathlib import Path

from dsm_sandbox.processes import LOOPBACK, Processes
from dsm_sandbox.settings import State

LONGEST_LINE_BYTES = 2**28


class Bus:
    def __init__(self, password: str) -> None:
        self._greeting = f"{password}\n".encode()
        self._groups: dict[bytes, dict[bytes, deque[asyncio.StreamWriter]]] = {}
        self._backlog: dict[bytes, list[bytes]] = defaultdict(list)

    async def serve(self, reader: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        joined = []
        try:
            if not hmac.compare_digest(await reader.readline(), self._greeting):
                return
            while (line := await reader.readline()).endswith(b"\n"):
                verb, key, body = line.split(b"\t", 2)
                if verb == b"listen":
                    joined.append((key, body))
                    self._groups.setdefault(key, {}).setdefault(body, deque()).append(client)
                    client.write(b"".join(self._backlog.pop(key, [])))
                elif key in self._groups:
                    for members in self._groups[key].values():
                        members.rotate()
                        members[0].write(body)
                elif verb == b"queue":
                    self._backlog[key].append(body)
        finally:
            for key, group in joined:
                self._leave(key, group, client)
            client.close()

    def _leave(self, key: bytes, group: bytes, client: asyncio.StreamWriter) -> None:
        groups = self._groups[key]
        groups[group].remove(client)
        if not groups[group]:
            del groups[group]
        if not groups:
            del self._groups[key]


async def main() -> None:
    state = State.read(Path.cwd())
    bus = Bus(state.password)
    port = state.ports["bus"]
    server = await asyncio.start_server(bus.serve, LOOPBACK, port, limit=LONGEST_LINE_BYTES)
    Processes(Path.cwd()).ready_file("bus").touch()
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())

"""Everything that a decision may depend on, at one moment."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from dsm.core.errors import InvalidInput
from dsm.core.model import usage
from dsm.core.model.activity import Activity, Pause
from dsm.core.model.flavor import Flavor
from dsm.core.model.plan import Note
from dsm.core.model.records import (
    FailedBoot,
    Group,
    Host,
    Migration,
    Record,
    Server,
    Settings,
    Time,
)
from dsm.core.model.service import Service
from dsm.core.model.usage import Indexes, Usage
from dsm.core.reasons import Reason
from dsm.core.reasons.base import WORDINGS
from dsm.core.wording import some

VERSION = 1
MAX_ITEMS = {"hosts": 100_000, "servers": 2_000_000}
FIRST_YEAR, LAST_YEAR, MAX_YEARS = 1900, 3000, 100
NO_HOST = -1

Named = TypeVar("Named", Server, Flavor)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot:
    """Row n of `host_use` belongs to `hosts[n]`, and the same for servers."""

    time: datetime  # Of the last sample.
    interval: float  # Seconds between samples.
    hosts: Sequence[Host]
    servers: Sequence[Server]
    host_use: Usage
    server_use: Usage
    groups: Sequence[Group] = ()
    migrations: Sequence[Migration] = ()
    failed_boots: Sequence[FailedBoot] = ()
    services: Sequence[Service] = ()
    flavors: Sequence[Flavor] = ()
    notes: Sequence[Note] = ()  # What could not be read, or was set aside.
    pauses: Sequence[Pause] = ()
    activities: Sequence[Activity] = ()
    settings: Settings = Settings()  # noqa: RUF009
    # The MB that each server holds on its host, where that is measured. `server_use` has the
    # guest's own view, which leaves out its page cache.
    resident: usage.Floats | None = None

    def __post_init__(self) -> None:
        _refuse_repeats("host", (host.name for host in self.hosts))
        _refuse_repeats("server", (server.id for server in self.servers))
        _refuse_repeats("service", (service.name for service in self.services))
        _refuse_repeats("flavor", (flavor.id for flavor in self.flavors))
        for server in self.servers:
            if server.host is not None and server.host not in self.host_index:
                raise InvalidInput(f"Server {server.id} is on {server.host!r}, an unknown host.")

    @functools.cached_property
    def host_index(self) -> dict[str, int]:
        return {host.name: n for n, host in enumerate(self.hosts)}

    @functools.cached_property
    def server_index(self) -> dict[str, int]:
        return {server.id: n for n, server in enumerate(self.servers)}

    @functools.cached_property
    def placement(self) -> Indexes:
        """The index of each server's host, or NO_HOST."""
        index = self.host_index
        return np.array([index.get(server.host or "", NO_HOST) for server in self.servers], np.intp)

    @functools.cached_property
    def server_sizes(self) -> usage.Floats:
        """Rows of vCPUs, MB and GB, with a column for each server."""
        return np.array([server.size for server in self.servers], float).reshape(-1, 3).T.copy()

    def sum_by_host(self, amounts: Any, placement: Indexes | None = None) -> usage.Floats:
        """Add up one amount for each server over each host."""
        where = self.placement if placement is None else placement
        return np.bincount(where + 1, amounts, len(self.hosts) + 1)[1:].astype(float)

    def find_hosts(self, names: Iterable[str]) -> list[int]:
        """The index of each, once."""
        try:
            return [self.host_index[name] for name in dict.fromkeys(names)]
        except KeyError as error:
            raise InvalidInput(f"The cloud has no host {error}.") from None

    def find_server(self, name_or_id: str) -> Server:
        return _find("server", name_or_id, self.servers)

    def find_flavor(self, name_or_id: str) -> Flavor:
        return _find("flavor", name_or_id, self.flavors)

    def age(self, moment: datetime) -> float:
        """Seconds from `moment` to the snapshot."""
        return (self.time - moment).total_seconds()

    def name_of(self, subject: str) -> str:
        """The name of the server or project with this id, if it has one."""
        return self._names.get(subject, subject)

    def word(self, reason: Reason | str) -> str:
        """A reason for people, with names in place of ids."""
        return str(self._named(reason))

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        projects = {s.project: s.project_name for s in self.servers if s.project and s.project_name}
        return projects | {server.id: server.label for server in self.servers}

    def _named(self, detail: Any) -> Any:
        if isinstance(detail, Reason):
            return Reason(detail.code, {k: self._named(v) for k, v in detail.details.items()})
        if isinstance(detail, list | tuple):
            return [self._named(item) for item in detail]
        return self.name_of(detail) if isinstance(detail, str) else detail

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Snapshot":
        _check_outline(data)
        hosts, host_series = _split_off_series(data["hosts"], Usage._fields)
        servers, server_series = _split_off_series(data["servers"], (*Usage._fields, "resident"))
        try:
            document = msgspec.convert({**data, "hosts": hosts, "servers": servers}, _Document)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"The snapshot is not valid: {error}") from None
        fields = msgspec.structs.asdict(document)
        del fields["version"]
        ids = [server.id for server in document.servers]
        resident = usage.stack(server_series.pop("resident"), ids, "resident")
        for server in document.servers:
            _restore(server.why_fixed, server.id)
            _restore(server.why_kept, server.id)
        for note in document.notes:
            _restore(note.reason, f"The note on {note.subject}")
        snapshot = cls(
            **fields,
            host_use=_usage(host_series, [host.name for host in document.hosts]),
            server_use=_usage(server_series, ids),
            resident=resident if resident.size else None,
        )
        _check_dates(snapshot)
        return snapshot

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as JSON would hold it."""
        fields = {name: getattr(self, name) for name in _Document.__struct_fields__[1:]}
        data = msgspec.json.decode(
            msgspec.json.encode({"version": VERSION, **fields}, order="deterministic")
        )
        for items, use in ((data["hosts"], self.host_use), (data["servers"], self.server_use)):
            for meter, matrix in use._asdict().items():
                for item, series in zip(items, usage.unstack(matrix), strict=True):
                    item[meter] = series
        if self.resident is not None:
            for item, series in zip(data["servers"], usage.unstack(self.resident), strict=True):
                item["resident"] = series
        return data


class _Document(Record, kw_only=True, frozen=True):
    """The stored form, less the series."""

    version: int
    time: Time
    interval: Annotated[float, msgspec.Meta(ge=0.001, le=86400)]
    hosts: list[Host]
    servers: list[Server]
    groups: list[Group] = []
    migrations: list[Migration] = []
    failed_boots: list[FailedBoot] = []
    services: list[Service] = []
    flavors: list[Flavor] = []
    notes: list[Note] = []
    pauses: list[Pause] = []
    activities: list[Activity] = []
    settings: Settings = Settings()


def _find(kind: str, wanted: str, items: Sequence[Named]) -> Named:
    found = [one for one in items if one.id == wanted]
    found = found or [one for one in items if one.name == wanted]
    if not found:
        remedy = " Use --size, or `vcpus` and `memory_mb`." if kind == "flavor" else ""
        raise InvalidInput(f"The snapshot has no {kind} {wanted!r}.{remedy}")
    if len(found) > 1:
        ids = some([one.id for one in found])
        raise InvalidInput(f"{len(found)} {kind}s are named {wanted!r}. Give an id: {ids}.")
    return found[0]


def _check_outline(data: Any) -> None:
    if not isinstance(data, Mapping) or "version" not in data:
        raise InvalidInput("This is not a snapshot: expected an object with a `version`.")
    if data["version"] != VERSION:
        raise InvalidInput(
            f"The snapshot has format version {data['version']!r}, and this release of DSM reads "
            f"version {VERSION}. Use the release that wrote it, or a later one."
        )
    for key, limit in MAX_ITEMS.items():
        items = data.get(key)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InvalidInput(f"The snapshot's `{key}` must be a list of objects.")
        if len(items) > limit:
            raise InvalidInput(f"The snapshot has {len(items):,} {key}; the limit is {limit:,}.")


def _check_dates(snapshot: Snapshot) -> None:
    """Strategies count days back and forth from these, which must not leave the calendar."""
    if not FIRST_YEAR <= snapshot.time.year <= LAST_YEAR:
        raise InvalidInput(
            f"The snapshot's `time` is in the year {snapshot.time.year}, and must be from "
            f"{FIRST_YEAR} to {LAST_YEAR}."
        )
    samples = max(meter.shape[1] for meter in (*snapshot.host_use, *snapshot.server_use))
    if (years := samples * snapshot.interval / (365 * 86400)) > MAX_YEARS:
        raise InvalidInput(f"The snapshot's series span {years:,.0f} years. Check its `interval`.")


def _restore(reason: Reason | str | None, owner: str) -> None:
    """Make reasons again of those nested in a stored one, and see that all can be worded."""
    if not isinstance(reason, Reason):
        return
    if reason.code not in WORDINGS:
        raise InvalidInput(f"{owner}: this release of DSM knows no reason {reason.code!r}.")
    try:
        reason.details.update({name: _restored(one, owner) for name, one in reason.details.items()})
        str(reason)
    except InvalidInput:
        raise
    except KeyError as error:
        raise InvalidInput(f"{owner}: reason {reason.code!r} lacks the detail {error}.") from None
    except (msgspec.ValidationError, ValueError, TypeError, OverflowError, RecursionError):
        raise InvalidInput(f"{owner}: reason {reason.code!r} has a wrong kind of detail.") from None


def _restored(detail: Any, owner: str) -> Any:
    if isinstance(detail, dict):
        detail = msgspec.convert(detail, Reason)
        _restore(detail, owner)
    return [_restored(item, owner) for item in detail] if isinstance(detail, list) else detail


def _split_off_series(
    items: Any, meters: Sequence[str]
) -> tuple[list[dict[str, Any]], dict[str, list[Any]]]:
    records = [dict(item) for item in items]
    return records, {meter: [r.pop(meter, ()) for r in records] for meter in meters}


def _usage(series: dict[str, list[Any]], owners: list[str]) -> Usage:
    return Usage(**{meter: usage.stack(rows, owners, meter) for meter, rows in series.items()})


def _refuse_repeats(kind: str, names: Iterable[str]) -> None:
    for name, count in collections.Counter(names).most_common(1):
        if count > 1:
            raise InvalidInput(f"The snapshot lists {kind} {name} {count} times.")

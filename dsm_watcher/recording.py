"""Audits' snapshots on disk, from which `dsm plan` repeats a decision."""

import shlex
from pathlib import Path

import msgspec

from dsm.atomic import write_atomically
from dsm.core.model.snapshot import Snapshot
from dsm.core.parameters import Parameters
from dsm.report.files import encode_snapshot
from dsm_watcher.options import CONF


def record(
    snapshot: Snapshot, strategy: str, parameters: Parameters, audit: str, idle: bool
) -> str:
    """Store the snapshot, drop the oldest, and return the command that repeats the decision.

    An audit's idle runs share one file, so that they do not push out the runs that planned steps.
    """
    folder = Path(CONF.dsm.snapshot_directory).resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    kind, run = ("idle", audit) if idle else ("plan", f"{snapshot.time:%Y%m%dT%H%M%S.%fZ}")
    path = folder / f"{strategy}-{kind}-{run}.json"
    write_atomically(path, encode_snapshot(snapshot, exact=True))
    alike = sorted(folder.glob(f"{strategy}-{kind}-*.json"), key=lambda file: file.stat().st_mtime)
    for old in alike[: -CONF.dsm.snapshots_kept]:
        old.unlink(missing_ok=True)

    command = ["dsm", "plan", str(path), "--strategy", strategy]
    for field in msgspec.structs.fields(parameters):
        if (value := getattr(parameters, field.name)) != field.default:
            text = ",".join(map(str, value)) if isinstance(value, tuple) else value
            command += ["-p", f"{field.name}={text}"]
    return shlex.join(command)

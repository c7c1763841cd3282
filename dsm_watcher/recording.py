"""Audits' snapshots on disk, from which `dsm plan` repeats a decision."""

import shlex
import tempfile
from pathlib import Path

import msgspec

from dsm.core.parameters import Parameters
from dsm.core.snapshot import Snapshot
from dsm_watcher.options import CONF


def record(snapshot: Snapshot, strategy: str, parameters: Parameters, idle: bool) -> str:
    """Store the snapshot, drop the oldest, and return the command that repeats the decision."""
    folder = Path(CONF.dsm.snapshot_directory).resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    moment = "idle" if idle else f"{snapshot.time:%Y%m%dT%H%M%S.%fZ}"
    path = folder / f"{strategy}-{moment}.json"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        whole = Path(scratch, path.name)
        whole.touch(mode=0o600)  # It names every tenant's servers.
        whole.write_bytes(msgspec.json.encode(snapshot.to_dict()))
        whole.replace(path)
    for old in sorted(folder.glob(f"{strategy}-????????T*Z.json"))[: -CONF.dsm.snapshots_kept]:
        old.unlink(missing_ok=True)

    command = ["dsm", "plan", str(path), "--strategy", strategy]
    for field in msgspec.structs.fields(parameters):
        if (value := getattr(parameters, field.name)) != field.default:
            command += ["-p", f"{field.name}={value}"]
    return shlex.join(command)

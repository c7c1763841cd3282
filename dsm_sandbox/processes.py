"""Background processes, recorded in a folder so that any process can stop or restart them."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar, cast

import psutil
import tenacity

from dsm.core.errors import DsmError

LOOPBACK = "127.0.0.1"
PATIENCE_S = 300.0
LOG_TAIL_LINES = 30
OWNER = "DSM_PROCESS_OF"  # In the environment of each process that is started.

T = TypeVar("T")


class SandboxError(DsmError):
    """The sandbox could not do what was asked."""


def wait_for(condition: Callable[[], T | None], what: str, timeout_s: float = PATIENCE_S) -> T:
    """Return the first true value of `condition`, asking less often as time passes."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool),
        wait=tenacity.wait_exponential(0.05, max=0.5, exp_base=1.5),
        stop=tenacity.stop_after_delay(timeout_s),
    )
    try:
        return cast(T, retrying(condition))
    except tenacity.RetryError:
        raise SandboxError(f"Gave up after {timeout_s:.0f} s of waiting for {what}.") from None


def free_port() -> int:
    """Return a loopback port that the kernel will hand to nobody else for a minute."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        address = listener.getsockname()
        # Closing our end first leaves the port in TIME_WAIT, where only SO_REUSEADDR can take it.
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


def listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def program(name: str, package: str, prefer: str | None = None) -> str:
    if path := shutil.which(name, path=prefer) or shutil.which(name):
        return path
    raise SandboxError(f"{name} is not installed. On Debian and Ubuntu: apt install {package}")


class Processes:
    """The processes of one folder, each with `run/NAME.pid` and `log/NAME.log`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._guard: subprocess.Popen[bytes] | None = None

    def log(self, name: str) -> Path:
        return self.folder / "log" / f"{name}.log"

    def ready_file(self, name: str) -> Path:
        return self.folder / "run" / f"{name}.ready"

    def port(self, name: str) -> int:
        """Return a free port, and the same one ever after."""
        record = self.folder / "run" / f"{name}.port"
        if not record.exists():
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(str(free_port()))
        return int(record.read_text())

    def start(self, name: str, command: Sequence[str], env: Mapping[str, str] = {}) -> None:
        if self.find(name):
            raise SandboxError(f"{name} is already running in {self.folder}.")
        # Ctrl-C interrupts only the main thread, so it cannot leave a process unrecorded.
        with ThreadPoolExecutor() as thread:
            thread.submit(self._spawn, name, command, env).result()

    def _spawn(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        for part in ("log", "run"):
            (self.folder / part).mkdir(exist_ok=True)
        # The caller's own cloud must not leak in, and OpenStack imports slowly without bytecode.
        dropped = ("OS_", "PYTHONDONTWRITEBYTECODE")
        inherited = {key: text for key, text in os.environ.items() if not key.startswith(dropped)}
        self.ready_file(name).unlink(missing_ok=True)
        with self.log(name).open("ab") as log:
            process = psutil.Popen(
                command,
                env={**inherited, "no_proxy": LOOPBACK, OWNER: str(self.folder), **env},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,
            )
        self._pid_file(name).write_text(f"{process.pid} {_start_ticks(process.pid)}")
        _CHILDREN[process.pid] = process

    def find(self, name: str) -> psutil.Process | None:
        """Return the live process, never a stranger that has since been given its id."""
        gone = FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess
        with contextlib.suppress(*gone, ValueError):  # The file may be half written.
            pid, ticks = map(int, self._pid_file(name).read_text().split())
            process = psutil.Process(pid)
            if _start_ticks(pid) == ticks and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def names(self) -> list[str]:
        """Everything that was started and not stopped since, dead or alive."""
        return sorted(path.stem for path in (self.folder / "run").glob("*.pid"))

    def wait_ready(
        self, names: Iterable[str], progress: Callable[[str], object] = lambda name: None
    ) -> None:
        """Wait for the ready file of each process, and fail as soon as one of them is dead."""
        names = list(names)
        for name in names:
            self.wait_until(name, self.ready_file(name).exists, also_alive=names)
            progress(name)

    def wait_until(
        self, name: str, ready: Callable[[], object], also_alive: Iterable[str] = ()
    ) -> None:
        def dead() -> list[str]:
            return [each for each in (name, *also_alive) if not self.find(each)]

        try:
            wait_for(lambda: dead() or ready(), name)
        except SandboxError:
            raise self._failure(name, f"was not ready in {PATIENCE_S:.0f} s") from None
        for each in dead():
            raise self._failure(each, "stopped")

    def _failure(self, name: str, what: str) -> SandboxError:
        lines = self.log(name).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        return SandboxError("\n".join([f"{name} {what}. Its log ends:", *lines]))

    def send(self, name: str, number: signal.Signals) -> None:
        """Signal a process and its workers."""
        if process := self.find(name):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    def stop(self, name: str) -> None:
        """Kill a process and its descendants. Nothing in a sandbox is worth a graceful wait."""
        if process := self.find(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                self.send(name, signal.SIGKILL)
                for member in family:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()
                wait_for(lambda: not any(map(_is_alive, family)), f"{name} to end")
            if child := _CHILDREN.pop(process.pid, None):
                child.wait()
        self._pid_file(name).unlink(missing_ok=True)
        self.ready_file(name).unlink(missing_ok=True)

    def stop_all(self) -> None:
        for name in self.names():
            self.stop(name)

    def stop_unrecorded(self) -> None:
        """A SIGKILL can fall between starting a process and writing its id down."""
        time.sleep(0.2)  # It shows its own environment only once its program is loaded.
        strays = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(OWNER) == str(self.folder)
        ]
        for process in strays:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: not any(map(_is_alive, strays)), "stray processes to end")

    def guard(self, remove_folder: bool = False) -> None:
        """Have everything stopped when the calling process ends, even by SIGKILL."""
        self._guard = self._guard or subprocess.Popen(
            [sys.executable, "-m", __name__, str(self.folder), str(remove_folder)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def detach(self) -> None:
        """Let the processes outlive the calling one."""
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
            self._guard = None

    def _pid_file(self, name: str) -> Path:
        return self.folder / "run" / f"{name}.pid"


_CHILDREN: dict[int, psutil.Popen] = {}


def _start_ticks(pid: int) -> int:
    # psutil's create_time() shifts when the clock is set; this count since boot does not.
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A zombie keeps its ports open until the last of its threads has gone.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


if __name__ == "__main__":
    sys.stdin.read()  # Until the guarded process ends.
    _, guarded, remove = sys.argv
    processes = Processes(Path(guarded))
    processes.stop_all()
    processes.stop_unrecorded()
    if remove == "True":
        shutil.rmtree(guarded, ignore_errors=True)

"""What the sandbox's processes have in common.

All of them start at once and import in parallel. Each then waits for those that it needs.
"""

import gc
import importlib
import multiprocessing
import os
import sys
import threading
import traceback
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from dsm_sandbox.processes import LOOPBACK, Processes, wait_for
from dsm_sandbox.settings import State

FOLDER = Path.cwd()
STATE = State.read(FOLDER)
PROCESSES = Processes(FOLDER)

# Imports make millions of lasting objects. Searching them for garbage takes a third of a start.
gc.disable()


def conf(project: str) -> str:
    return str(FOLDER / "etc" / f"{project}.conf")


def needs(*names: str) -> None:
    for name in names:
        wait_for(PROCESSES.ready_file(name).exists, name)


def announce(name: str) -> None:
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    PROCESSES.ready_file(name).touch()


def script(name: str) -> Callable[[], Any]:
    (entry_point,) = entry_points(group="console_scripts", name=name)
    return entry_point.load()


def set_up(project: str, *steps: Callable[[], object]) -> None:
    """Run the steps on the first start only, each in a fork, which saves it the imports."""
    done = FOLDER / "run" / f"{project}.set-up"
    if done.exists():
        return
    for step in steps:
        child = multiprocessing.get_context("fork").Process(target=step)
        child.start()
        child.join()
        if child.exitcode:
            sys.exit(f"Setting up {project} failed.")
    done.touch()


def command(name: str, project: str, *arguments: str) -> Callable[[], None]:
    """Import one of a project's commands, and return a function that runs it."""
    main = script(name)

    def run() -> None:
        sys.argv = [name, "--config-file", conf(project), *arguments]
        sys.exit(main())

    return run


def begin_transactions_with(statement: str = "BEGIN IMMEDIATE") -> None:
    """Replace oslo.db's deferred BEGIN, after which SQLite fails a writer instead of waiting."""
    import sqlalchemy

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute", retval=True)
    def rewrite(_: Any, __: Any, sql: str, parameters: Any, *___: Any) -> tuple[str, Any]:
        return statement if sql == "BEGIN" else sql, parameters


def keep_connections() -> None:
    """oslo.db opens SQLite anew for each transaction, and SQLite then parses the whole schema.

    Only for a process that has done its forking, which a connection does not survive.
    """
    import sqlalchemy

    create_engine = sqlalchemy.create_engine

    def create_pooled_engine(url: Any, **options: Any) -> Any:
        pool = {"poolclass": sqlalchemy.QueuePool, "max_overflow": -1, "pool_use_lifo": True}
        return create_engine(url, **{**options, **pool})

    sqlalchemy.create_engine = create_pooled_engine


def one_at_a_time(api: Any) -> Any:
    """For an API that nests transactions, and so would wait for its own write lock."""
    turn = threading.Lock()

    def application(environ: Any, start_response: Any) -> Any:
        with turn:
            return api(environ, start_response)

    return application


def load_api(project: str, module: str, *arguments: str) -> Any:
    keep_connections()
    sys.argv = [project, *arguments]
    os.environ[f"OS_{project.upper()}_CONFIG_DIR"] = str(FOLDER / "etc")
    return importlib.import_module(module).application


def serve(name: str, application: Any, finish: Callable[[], object] = lambda: None) -> None:
    """Serve an API for good, and announce it once `finish`, which may call it, has run."""
    from cheroot import wsgi

    address = (LOOPBACK, STATE.ports[name])
    server = wsgi.Server(address, application, numthreads=16, request_queue_size=512, timeout=600)
    # The scheduler calls these two before it forks, and its workers would share an open socket.
    server.keep_alive_conn_limit = 0 if name in ("keystone", "placement") else 1000
    server.prepare()
    thread = threading.Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        finish()
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # A plain exit would wait for OpenStack's threads.
    announce(name)
    thread.join()


def run_rpc_service(name: str, project: str, *needed: str) -> None:
    """Run a project's own command, and announce it when it listens for calls."""
    run = command(name, project)
    from oslo_messaging.rpc.server import RPCServer

    create_listener = RPCServer._create_listener

    def create_and_announce(server: RPCServer) -> Any:
        listener = create_listener(server)
        announce(name)
        return listener

    RPCServer._create_listener = create_and_announce
    # The scheduler writes only its heartbeat, and under eventlet a held lock would block it whole.
    begin_transactions_with("SELECT 1" if project == "nova" else "BEGIN IMMEDIATE")
    needs(*needed)
    run()

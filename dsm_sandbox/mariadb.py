"""A real MariaDB on loopback, run from a scratch folder."""

import getpass
import subprocess
from collections.abc import Iterable
from pathlib import Path

from dsm_sandbox.daemon import Daemon
from dsm_sandbox.processes import LOOPBACK, SandboxError, listens, program


class MariaDB(Daemon):
    name = "mariadb"

    def __init__(self, folder: Path, password: str, databases: Iterable[str] = ()) -> None:
        super().__init__(folder)
        self._password, self._databases = password, databases

    def url(self, database: str) -> str:
        return f"mysql+pymysql://dsm:{self._password}@{LOOPBACK}:{self.port}/{database}"

    def _launch(self) -> None:
        options = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={self._home}"]
        if not self._home.exists():
            install = [program("mariadb-install-db", "mariadb-server"), *options, "--skip-test-db"]
            if (done := subprocess.run(install, capture_output=True, text=True)).returncode:
                raise SandboxError(f"mariadb-install-db failed: {done.stderr.strip()}")
        statements = [
            f"GRANT ALL ON *.* TO dsm@'{LOOPBACK}' IDENTIFIED BY '{self._password}'",
            *(f"CREATE DATABASE IF NOT EXISTS `{name}`" for name in self._databases),
        ]
        (script := self._home / "init.sql").write_text("".join(f"{s};\n" for s in statements))
        options += [
            f"--init-file={script}",
            f"--bind-address={LOOPBACK}",
            f"--port={self.port}",
            "--socket=socket",
            "--skip-name-resolve",
            "--character-set-server=utf8mb3",  # As OpenStack's installers have it.
            "--max-connections=500",
            "--debug-no-sync",
            "--innodb-flush-log-at-trx-commit=2",
        ]
        server = program("mariadbd", "mariadb-server", "/usr/sbin")
        self.processes.start(self.name, [server, *options])
        self.processes.wait_until(self.name, lambda: listens(self.port))

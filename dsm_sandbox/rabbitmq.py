"""A real RabbitMQ on loopback, run from a scratch folder with no privileges."""

import secrets
from pathlib import Path

from dsm_sandbox.daemon import Daemon
from dsm_sandbox.processes import LOOPBACK, listens, program

#: Debian's `rabbitmq-server` on the path is a wrapper that insists on the system's user.
DEBIAN_SCRIPTS = "/usr/lib/rabbitmq/bin"
#: One scheduler that never spins, and nothing open beyond loopback.
ERLANG_FLAGS = (
    "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none "
    "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
)


class RabbitMQ(Daemon):
    name = "rabbitmq"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._home.mkdir(mode=0o700, exist_ok=True)
        if not (secret := self._home / "password").exists():
            secret.write_text(secrets.token_hex(16))
        self._password = secret.read_text()
        self.url = f"rabbit://dsm:{self._password}@{LOOPBACK}:{self.port}/"

    def _launch(self) -> None:
        server = program("rabbitmq-server", package="rabbitmq-server", prefer=DEBIAN_SCRIPTS)
        epmd_port = self.processes.port("epmd")
        epmd = {"ERL_EPMD_ADDRESS": LOOPBACK, "ERL_EPMD_PORT": str(epmd_port)}
        if not self.processes.find("epmd"):
            # Left to itself, Erlang starts an epmd that outlives the broker.
            self.processes.start("epmd", [program("epmd", package="rabbitmq-server")], epmd)
            self.processes.wait_until("epmd", lambda: listens(epmd_port))
        (self._home / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self.port}\n"
            f"default_user = dsm\ndefault_pass = {self._password}\n"
        )
        (self._home / "plugins").write_text("[].")
        settings = {
            "NODENAME": "dsm@localhost",
            "DIST_PORT": self.processes.port("erlang"),
            "CONF_ENV_FILE": self._home / "rabbitmq-env.conf",
            "CONFIG_FILE": self._home / "rabbitmq.conf",
            "ADVANCED_CONFIG_FILE": self._home / "advanced.config",
            "ENABLED_PLUGINS_FILE": self._home / "plugins",
            "MNESIA_BASE": self._home / "data",
            "LOG_BASE": self._home,
            "LOGS": "-",
            "SERVER_ADDITIONAL_ERL_ARGS": ERLANG_FLAGS,
        }
        env = {f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
        self.processes.start(self.name, [server], {**env, **epmd, "HOME": str(self._home)})
        self.processes.wait_until(self.name, lambda: listens(self.port))

    def stop(self) -> None:
        super().stop()
        self.processes.stop("epmd")

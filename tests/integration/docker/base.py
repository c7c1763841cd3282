"""Three nodes, each a real daemon and a real agent, shared by the tests of one process."""

import atexit
import functools
import json
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from click.testing import CliRunner

from dsm.cli.main import main
from dsm_docker.channel import AgentClient, Key
from dsm_docker.records import NodeReport
from tests.integration.docker.daemons import IMAGE, NETWORK, Fabric, patiently, sh, stop

CHECKOUT = Path(__file__).parents[3]
CPUS, MEMORY_MB = 12, 3072


def make_key(path):
    sh(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=dsm"),
        *("-days", "3650", "-keyout", path, "-out", path),
    )
    return path


class Agent:
    def __init__(self, daemon, key, *options):
        self.daemon, self.name, self.fault = daemon, daemon.name, daemon.folder / "fault"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.node = AgentClient(self.address, Key(key))
        self.arguments = [
            *("container", "agent", f"--name={self.name}", f"--listen={self.address}"),
            *(f"--docker={daemon.url}", f"--key={key}", *options),
        ]
        self.start()

    def start(self, share=(f"--cpus={CPUS}", f"--memory={MEMORY_MB}"), **how):
        program = [sys.executable, "-m", "tests.integration.docker.faulty_agent", self.fault]
        with (self.daemon.folder / "agent.log").open("a") as log:
            self.process = subprocess.Popen(
                [*program, *self.arguments, *share], cwd=CHECKOUT, stdout=log, stderr=log, **how
            )

    def stop(self):
        stop(self.process)

    def revive(self):
        if self.process.poll() is not None:
            self.start()
        return patiently(self.node.call)("report", 0, returns=NodeReport)


class Rig(Fabric):
    def open(self, interval_s=2):
        super().open()
        self.key = make_key(self.folder / "cluster.pem")
        self.agents = {}
        for daemon in self.start_daemons(["node1", "node2", "node3"]):
            options = [f"--interval={interval_s}"]
            options += ["--allow-privileged"] * (daemon.name == "node3")
            self.agents[daemon.name] = agent = Agent(daemon, self.key, *options)
            self.callback(agent.stop)
        nodes = ",".join(agent.address for agent in self.agents.values())
        self.environment = {
            "DSM_NODES": nodes,
            "DSM_KEY": str(self.key),
            "OS_CLOUD": None,
            "OS_AUTH_URL": None,
            "COLUMNS": "160",
        }

    def reset(self):
        for agent in self.agents.values():
            agent.fault.unlink(missing_ok=True)
            agent.daemon.clear()
            agent.revive()

    @functools.cached_property
    def why_no_checkpoints(self):
        """Only a trial tells whether this CRIU works on this kernel."""
        daemon = self.agents["node1"].daemon
        trial = daemon.client.containers.run(IMAGE, "sleep 600", network="none", detach=True)
        api = daemon.client.api
        url = f"{api.base_url}/containers/{trial.id}"
        try:
            response = api.post(f"{url}/checkpoints", json={"CheckpointID": "try", "Exit": True})
            if response.ok:
                trial.wait()
                # Docker refuses a checkpoint that it has just seen byte for byte.
                (daemon.folder / f"data/containers/{trial.id}/checkpoints/try/differs").touch()
                response = api.post(f"{url}/start", params={"checkpoint": "try"})
        finally:
            trial.remove(force=True)
        return None if response.ok else f"A trial checkpoint failed: {response.text.strip()}"

    def fetch(self, address, path):
        """What a container's web server answers, as seen from the fabric."""
        return sh(
            *self.inside("timeout", "3", "busybox", "wget", "-qO-", f"http://{address}/{path}")
        )


@functools.cache
def shared_rig():
    rig = Rig()
    atexit.register(rig.close)
    try:
        rig.open()
    except BaseException:
        rig.close()
        raise
    return rig


class NodesTestCase(unittest.TestCase):
    def setUp(self):
        self.rig = shared_rig()
        self.agents, self.environment = self.rig.agents, dict(self.rig.environment)
        self.rig.reset()

    def need_checkpoints(self):
        if reason := self.rig.why_no_checkpoints:
            self.skipTest(reason)

    def dsm(self, *arguments, status=0, only=None):
        """`only` names the one node that the command is told of."""
        nodes = {"DSM_NODES": self.agents[only].address} if only else {}
        result = CliRunner().invoke(
            main,
            ["container", *map(str, arguments)],
            env=self.environment | nodes,
            catch_exceptions=False,
        )
        self.assertEqual(status, result.exit_code, result.output)
        return result.stdout if status == 0 else result.output

    def start(
        self, name, *command, cpus=1, memory=256, image=IMAGE, network=NETWORK, options=(), **how
    ):
        answer = self.dsm(
            *("run", "--json", f"--name={name}", f"--cpus={cpus}", f"--memory={memory}"),
            *(f"--network={network}", *options, image, *(command or ("sleep", "3600"))),
            **how,
        )
        return answer if how.get("status") else json.loads(answer)

    def listed(self):
        return json.loads(self.dsm("list", "--json"))

    def copies(self, name):
        """Docker's own view: the status of each container of that name, by node."""
        return {
            node: container.status
            for node, agent in self.agents.items()
            for container in agent.daemon.containers()
            if container.name == name
        }

    def in_docker(self, name):
        (node,) = self.copies(name)
        return self.agents[node].daemon.client.containers.get(name)

    def eventually(self, check):
        return patiently(check)()

"""A container moves with its memory, files and address, or stays as it was."""

import subprocess

from dsm.core.errors import DsmError
from dsm_docker.records import NodeRefusal
from tests.integration.docker.base import NodesTestCase
from tests.integration.docker.daemons import stop

# The token and the count are made once and live in the shell's memory, so a restart shows.
COUNTER = """
mkdir /www; head -c 9 /dev/urandom | base64 > /www/file; rm /bin/vi; ln -s /etc/passwd /link
rm -r /lib; mkdir /lib
token=$(head -c 9 /dev/urandom | base64); n=0; httpd -h /www
while :; do n=$((n + 1)); echo $token $n > /www/new; mv /www/new /www/count; sleep 0.3; done
"""


class MigrationTestCase(NodesTestCase):
    def setUp(self):
        super().setUp()
        self.need_checkpoints()

    def start_counter(self, **options):
        self.counter = self.start("counter", "sh", "-c", COUNTER, only="node1", **options)
        self.token, self.count = self.eventually(self.read_counter)
        self.file = self.eventually(lambda: self.rig.fetch(self.counter["address"], "file"))

    def read_counter(self):
        token, count = self.rig.fetch(self.counter["address"], "count").split()
        return token, int(count)

    def move(self, source, target):
        self.agents[source].node.call("migrate", self.counter["id"], self.agents[target].address)

    def assert_intact_on(self, node):
        def settled():
            self.assertEqual({node: "running"}, self.copies("counter"))
            self.assertEqual([(node, "running")], [(c["node"], c["state"]) for c in self.listed()])
            for agent in self.agents.values():
                self.assertEqual([], list(agent.daemon.folder.glob("data/dsm/*/*ing.json")))

        def counts_on():
            token, count = self.read_counter()
            self.assertGreater(count, self.count)
            return token, count

        self.eventually(settled)
        token, self.count = self.eventually(counts_on)
        self.assertEqual(self.token, token)
        file = self.eventually(lambda: self.rig.fetch(self.counter["address"], "file"))
        self.assertEqual(self.file, file)


class MoveTest(MigrationTestCase):
    def test_keeps_memory_files_addresses_and_configuration(self):
        self.start_counter(cpus=2)
        self.agents["node1"].node.call("resize", self.counter["id"], 0.5, 64, False)
        before = self.in_docker("counter").attrs
        for source, target in (("node1", "node2"), ("node2", "node1")):
            self.move(source, target)
            self.assert_intact_on(target)
            moved = self.in_docker("counter")
            self.assertEqual(before["HostConfig"], moved.attrs["HostConfig"])
            self.assertEqual(before["Config"] | {"Image": before["Image"]}, moved.attrs["Config"])
            script = (
                "stat -c%a / /bin/vi /lib/* 2>&-; readlink /link; cat /sys/class/net/eth0/address"
            )
            self.assertEqual(
                ["755", "/etc/passwd", self.counter["mac"]],
                moved.exec_run(["sh", "-c", script]).output.decode().split(),
            )
            stats = moved.stats(stream=False, one_shot=True)
            self.assertEqual([64], [one["memory_limit_mb"] for one in self.listed()])
            self.assertEqual(256 * 2**20, stats["memory_stats"]["limit"])
            self.assertGreaterEqual(stats["pids_stats"]["current"], 2)

    def test_an_open_connection_keeps_it_where_it_is(self):
        self.start_counter()
        command = self.rig.inside("busybox", "nc", self.counter["address"], "80")
        with subprocess.Popen(command, stdin=subprocess.PIPE) as client:
            self.addCleanup(stop, client)
            self.eventually(lambda: self.assertIn("ESTABLISHED", self.sockets()))
            with self.assertRaisesRegex(NodeRefusal, "left running.*open TCP connection"):
                self.move("node1", "node2")
            self.assertIn("ESTABLISHED", self.sockets())
            client.terminate()
        self.assert_intact_on("node1")

    def sockets(self):
        return self.in_docker("counter").exec_run("netstat -tn").output.decode()

    def test_one_that_ends_by_itself_meanwhile_is_not_started_again(self):
        self.counter = self.start("counter", only="node1", network="none")
        self.agents["node1"].fault.write_text("before take crash")
        with self.assertRaises(DsmError):
            self.move("node1", "node2")
        self.agents["node1"].process.wait(60)
        self.agents["node1"].daemon.client.containers.get("counter").stop(timeout=0)
        self.agents["node1"].revive()
        self.eventually(lambda: self.assertEqual({"node1": "exited"}, self.copies("counter")))

    def test_a_full_target_refuses_before_anything_is_frozen(self):
        self.start("big", cpus=12, only="node2", network="none")
        self.counter = self.start("counter", only="node1")
        with self.assertRaisesRegex(NodeRefusal, "only 0 CPUs"):
            self.move("node1", "node2")
        self.assertEqual({"node1": "running"}, self.copies("counter"))


class CutOffTest(MigrationTestCase):
    """The agent that crashed is started again, as its service manager would."""

    def cut(self, stages):
        self.start_counter()
        here, there = "node1", "node2"
        for side, fault, ends_on in stages:
            with self.subTest(side=side, fault=fault):
                agent = self.agents[here if side == "source" else there]
                agent.fault.write_text(fault)
                try:
                    self.move(here, there)
                except DsmError as error:
                    self.assertRegex(str(error), "did not answer|injected fault|not be restored")
                self.eventually(lambda agent=agent: self.assertFalse(agent.fault.exists()))
                if fault.endswith("crash"):
                    agent.process.wait(60)
                    self.assertLessEqual(list(self.copies("counter").values()).count("running"), 1)
                    agent.revive()
                if ends_on == "either":
                    self.eventually(lambda: self.assertEqual(1, len(self.copies("counter"))))
                    ends_on = "target" if there in self.copies("counter") else "source"
                if ends_on == "target":
                    here, there = there, here
                self.assert_intact_on(here)

    def test_the_source_crashes(self):
        self.cut(
            [
                ("source", "before take crash", "source"),
                ("source", "during take crash", "source"),
                ("source", "after take crash", "source"),
                ("source", "after _send crash", "target"),
                ("source", "after _finish crash", "target"),
            ]
        )

    def test_the_target_crashes(self):
        self.cut(
            [
                ("target", "after prepare crash", "source"),
                ("target", "after receive crash", "source"),
                ("target", "before restore crash", "source"),
                ("target", "during restore crash", "either"),
                ("target", "after restore crash", "target"),
                ("target", "before release crash", "target"),
            ]
        )

    def test_a_stage_fails(self):
        self.cut(
            [
                ("target", "before receive fail", "source"),
                ("target", "before restore spoil", "source"),
                ("target", "after restore fail", "target"),
            ]
        )

    def test_an_unsettled_copy_is_neither_moved_on_nor_removed(self):
        self.start_counter()
        self.agents["node1"].fault.write_text("after _send crash")
        with self.assertRaises(DsmError):
            self.move("node1", "node2")
        self.assertEqual({"node1": "paused", "node2": "running"}, self.copies("counter"))
        self.assertIn("being moved", self.dsm("rm", "counter", status=1))
        with self.assertRaisesRegex(NodeRefusal, "being moved"):
            self.move("node2", "node3")
        self.agents["node1"].process.wait(60)
        self.agents["node1"].revive()
        self.assert_intact_on("node2")

    def test_a_frozen_copy_that_dies_comes_back_from_its_checkpoint(self):
        self.start_counter()
        source = self.agents["node1"]
        source.fault.write_text("after take crash")
        with self.assertRaises(DsmError):
            self.move("node1", "node2")
        source.process.wait(60)
        source.daemon.client.containers.get("counter").kill()
        source.revive()
        self.assert_intact_on("node1")

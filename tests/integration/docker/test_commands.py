"""`dsm container` as an operator uses it."""

import json
import os
import subprocess
import sys

from docker.types import IPAMConfig, IPAMPool

from dsm_docker.records import NodeRefusal
from tests.integration.docker.base import CPUS, MEMORY_MB, NodesTestCase
from tests.integration.docker.daemons import IMAGE, NETWORK

DSM = [sys.executable, "-c", "from dsm.cli.main import main; main()"]


class RunTest(NodesTestCase):
    def test_run_list_stats_and_rm(self):
        web = self.start("web", "sh", "-c", "echo hi > /hi; httpd -f -h /", cpus=1.5, memory=200)
        self.assertEqual("hi\n", self.eventually(lambda: self.rig.fetch(web["address"], "hi")))
        limits = self.in_docker("web").attrs["HostConfig"]
        self.assertEqual(
            (150_000, 200 * 2**20, False),
            (limits["CpuQuota"], limits["Memory"], limits["Privileged"]),
        )
        mac = self.in_docker("web").exec_run("cat /sys/class/net/eth0/address").output
        self.assertEqual(web["mac"], mac.decode().strip())
        row = rf"web +{web['node']} +running +{IMAGE} +{web['address']} +1.5 of 1.5 +200 of 200"
        self.assertRegex(self.dsm("list"), row)
        self.eventually(
            lambda: self.assertRegex(self.dsm("stats"), rf"web +{web['node']} +1.5 +0\.\d\d ")
        )
        self.assertIn("already has a container called web", self.start("web", status=1))
        self.assertEqual(f"Removed web from {web['node']}.\n", self.dsm("rm", "web"))
        self.assertEqual({}, self.copies("web"))

    def test_rapd_packs_and_then_spills(self):
        nodes = [self.start(f"c{n}", cpus=5)["node"] for n in range(3)]
        self.assertEqual(nodes[0], nodes[1])
        self.assertNotEqual(nodes[0], nodes[2])

    def test_the_image_is_fetched_from_another_node(self):
        seed = self.agents["node1"].daemon.client.containers.create(IMAGE, "true", network="none")
        seed.commit("rare", changes="ENV FROM=node1")
        self.start("big", cpus=CPUS, only="node1")
        self.assertNotEqual("node1", self.start("web", image="rare")["node"])
        self.assertIn("FROM=node1", self.in_docker("web").attrs["Config"]["Env"])

    def test_privileged_needs_a_node_that_allows_it(self):
        refusal = self.start("root", options=["--privileged"], only="node1", status=1)
        self.assertRegex(refusal, "node1.*privileged")
        # No privileged container is started here: a confined root could not, nor should a test.
        failure = self.start("root", "no-such-program", options=["--privileged"], status=1)
        self.assertIn("node3 could not run root", failure)

    def test_the_node_itself_decides_on_privilege(self):
        request = self.start("plain") | {"name": "root", "id": "f" * 32, "privileged": True}
        with self.assertRaisesRegex(NodeRefusal, "--allow-privileged"):
            self.agents["node1"].node.call("create", request, IMAGE)
        self.agents["node3"].node.call("create", request, IMAGE)
        self.assertTrue(self.in_docker("root").attrs["HostConfig"]["Privileged"])

    def test_a_bad_request_names_its_fault_and_leaves_nothing(self):
        for words, name, wishes in (
            ("No node has image nothing:1", "web", {"image": "nothing:1"}),
            ("network:elsewhere", "web", {"network": "elsewhere"}),
            ("short of MEMORY_MB", "web", {"memory": MEMORY_MB + 1}),
            ("at `name`", "../web", {}),
            ("at `cpus`", "web", {"cpus": "inf"}),
        ):
            with self.subTest(words):
                self.assertIn(words, self.start(name, status=1, **wishes))
        self.assertIn("executable file not found", self.start("web", "nothing", status=1))
        self.assertIn("DSM has no container web", self.dsm("rm", "web", status=1))
        self.assertEqual([], self.listed())

    def at_once(self, names, cpus):
        environment = os.environ | {k: v or "" for k, v in self.environment.items()}
        wishes = [f"--cpus={cpus}", "--memory=64", f"--network={NETWORK}", IMAGE, "sleep", "600"]
        runs = [
            subprocess.Popen(
                [*DSM, "container", "run", f"--name={name}", *wishes],
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for name in names
        ]
        return sorted(run.wait() for run in runs)

    def test_requests_at_once_never_oversell(self):
        self.assertEqual([0, 0, 0, 1, 1], self.at_once([f"c{n}" for n in range(5)], CPUS - 5))
        listed = self.listed()
        self.assertEqual(list(self.agents), [one["node"] for one in listed])
        self.assertEqual(3, len({one["address"] for one in listed}))

    def test_requests_at_once_never_share_a_name(self):
        self.assertEqual([0, 1, 1], self.at_once(["twin"] * 3, CPUS - 5))
        self.assertEqual(["running"], list(self.copies("twin").values()))


class NodeTest(NodesTestCase):
    def test_other_containers_are_not_touched(self):
        client = self.agents["node1"].daemon.client
        self.start("ours", only="node1")
        image = client.containers.get("ours").commit()  # It carries DSM's label.
        for name, source in (("theirs", IMAGE), ("clone", image.id)):
            client.containers.run(source, "sleep 600", name=name, network="none", detach=True)
        self.assertEqual(["ours"], [one["name"] for one in self.listed()])
        self.assertIn("DSM has no container", self.dsm("rm", "theirs", status=1))
        self.assertIn("already in use", self.start("theirs", only="node1", status=1))
        self.dsm("rm", "ours")
        left = {one.name: one.status for one in client.containers.list(all=True)}
        self.assertEqual({"theirs": "running", "clone": "running"}, left)

    def test_history_outlasts_the_agent(self):
        script = "stress-ng --vm 1 --vm-bytes 64M --vm-hang 0 --vm-populate & wait; sleep 600"
        self.start("burst", "sh", "-c", script, only="node1")

        def used():
            return json.loads(self.dsm("stats", "--json", only="node1"))["containers"][0]

        self.eventually(lambda: self.assertGreater(used()["peak_memory_mb"] or 0, 64))
        self.agents["node1"].stop()
        self.assertRegex(self.dsm("list", only="node1", status=1), "did not answer")
        self.assertIn("while a node is silent", self.start("late", status=1))
        self.in_docker("burst").stop(timeout=0)
        self.agents["node1"].revive()
        self.assertGreater(used()["peak_memory_mb"], 64)

    def test_a_limit_is_never_set_under_use(self):
        load = ["stress-ng", "--vm=1", "--vm-bytes=64M", "--vm-hang=0", "--vm-populate"]
        id = self.start("hog", *load, only="node1")["id"]

        def memory():
            return self.in_docker("hog").stats(stream=False, one_shot=True)["memory_stats"]

        self.eventually(lambda: self.assertGreater(memory()["usage"], 66 * 2**20))
        with self.assertRaisesRegex(NodeRefusal, r"it now uses \d+ MB"):
            self.agents["node1"].node.call("resize", id, 1, 32, True)
        self.assertEqual(256 * 2**20, memory()["limit"])

    def test_a_container_with_a_volume_is_left_running(self):
        daemon = self.agents["node1"].daemon
        seed = daemon.client.containers.create(IMAGE, "true", network="none")
        seed.commit("with-volume", changes="VOLUME /data")
        id = self.start("db", image="with-volume", only="node1")["id"]
        with self.assertRaisesRegex(NodeRefusal, "volume at /data"):
            self.agents["node1"].node.call("migrate", id, self.agents["node2"].address)
        self.assertEqual({"node1": "running"}, self.copies("db"))

    def test_a_daemon_has_one_agent(self):
        second = subprocess.run(
            [*DSM, *self.agents["node1"].arguments], capture_output=True, text=True, timeout=180
        )
        self.assertIn("Run one agent for each Docker daemon", second.stderr)

    def test_a_whole_machine_without_criu(self):
        agent = self.agents["node3"]
        agent.stop()
        agent.start(share=(), env={"PATH": ""})
        self.addCleanup(agent.stop)

        def measured():
            (node,) = json.loads(self.dsm("stats", "--json", only="node3"))["nodes"]
            self.assertGreater(node["used_memory_mb"] or 0, 100)
            return node

        self.assertEqual(agent.daemon.client.info()["NCPU"], self.eventually(measured)["cpus"])
        id = self.start("web", only="node3")["id"]
        with self.assertRaisesRegex(NodeRefusal, "its node has no CRIU"):
            agent.node.call("migrate", id, self.agents["node2"].address)
        self.assertEqual({"node3": "running"}, self.copies("web"))

    def test_a_local_network_gives_the_address_and_ties_the_container_down(self):
        daemon = self.agents["node2"].daemon
        pools = IPAMConfig(pool_configs=[IPAMPool("10.78.0.0/24")])
        self.addCleanup(daemon.client.networks.create("local", ipam=pools).remove)
        self.addCleanup(daemon.clear)
        self.assertEqual("node2", self.start("web", network="local")["node"])
        (web,) = self.listed()
        self.assertEqual("10.78.0.2", web["address"])
        self.assertIn("good only on this node", web["why_fixed"])

    def test_a_container_removed_with_docker_is_forgotten(self):
        web = self.start("web", only="node1")
        folder = self.agents["node1"].daemon.folder / "data/dsm" / web["id"]
        self.eventually(lambda: self.assertTrue(folder.exists()))
        self.in_docker("web").remove(force=True)
        self.assertEqual([], self.listed())
        self.eventually(lambda: self.assertFalse(folder.exists()))

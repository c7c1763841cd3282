"""The sandbox that all functional tests of one process share.

With DSM_SANDBOX naming the state folder of a running sandbox, they use that one instead.
"""

import atexit
import functools
import os
import unittest

from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import like_hosts


def lasting_sandbox(settings=None):
    if folder := os.environ.get("DSM_SANDBOX"):
        return Sandbox(folder)
    sandbox = Sandbox.up(settings)
    atexit.register(sandbox.down)
    return sandbox


shared_sandbox = functools.cache(lasting_sandbox)


class SandboxTestCase(unittest.TestCase):
    """Each test starts on an empty, healthy cloud, shaped by these attributes.

    A change of hosts takes about a second for each host, and any other change restarts a service.
    """

    hosts = like_hosts(4)
    dsm = True
    nova_conf = {}
    watcher_conf = {}

    @classmethod
    def get_sandbox(cls):
        return shared_sandbox()

    def setUp(self):
        self.sandbox = self.get_sandbox()
        self.cloud = self.sandbox.cloud
        self.world = self.sandbox.world
        self.sandbox.reset()
        self.sandbox.set_hosts(self.hosts)
        self.sandbox.configure(
            dsm=self.dsm, nova_conf=self.nova_conf, watcher_conf=self.watcher_conf
        )

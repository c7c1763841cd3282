import unittest

from dsm.openstack.audits import stopped


def audit(strategy, state):
    return {"strategy_name": strategy, "state": state, "scope": [], "parameters": {}}


class StoppedTest(unittest.TestCase):
    def test_only_an_audit_that_does_the_same_work_replaces_a_failed_one(self):
        failed = audit("dsm_balance", "FAILED")
        for strategy in ("dsm_balance", "dsm_consolidate"):
            self.assertEqual([], stopped([failed, audit(strategy, "ONGOING")]))
        for strategy in ("dsm_evacuate", "dsm_make_room", "dsm_rightsize"):
            self.assertEqual([failed], stopped([failed, audit(strategy, "ONGOING")]))

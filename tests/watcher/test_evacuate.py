"""`dsm_evacuate` in Watcher's own audit handler."""

from tests.watcher.engine import EngineTestCase


class WavesTest(EngineTestCase):
    def test_the_plan_takes_the_first_wave_and_lists_the_rest(self):
        self.create_audit("dsm_evacuate", hosts=["a", "b"], waves=2, spare_hosts=0)
        self.run_audit()
        (disable,) = self.actions("dsm_disable")
        step = disable.input_parameters
        self.assertEqual(("b", [["b"], ["a"]]), (step["host"], step["waves"]))

    def test_no_host_is_disabled_if_the_rest_could_not_survive_a_failure(self):
        self.create_audit("dsm_evacuate", hosts=["a"], waves=1, spare_hosts=1)
        self.run_audit()
        self.assertEqual([], self.actions("dsm_disable"))
        (note,) = self.actions("dsm_note")
        codes = {one["subject"]: one.get("code") for one in note.input_parameters["notes"]}
        self.assertEqual("not_in_wave", codes["a"])

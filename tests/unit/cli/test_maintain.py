from unittest import mock

from dsm.cli import live
from dsm.cli.maintenance import maintain, rolling
from tests.unit.simulation.base import Command

MARKS = {"CUSTOM_DSM_PATCH_0123ABCD_DONE_AT_1", "CUSTOM_DSM_PATCH_4567ABCD_FAILED_AT_2"}


class Abandon(Command):
    def test_it_removes_the_marks_of_every_command_and_no_other_trait(self):
        nodes = {
            host: mock.Mock(
                hypervisor={"id": host},
                service={"zone": "nova"},
                aggregates=[],
                provider=mock.Mock(traits=traits | {"CUSTOM_DSM_CPU_RATIO_FROM_4_TO_5"}),
            )
            for host, traits in (("a", MARKS), ("b", set()))
        }
        with (
            mock.patch.object(live, "connect") as connect,
            mock.patch.object(maintain, "read_nodes", return_value=nodes),
            mock.patch.object(rolling, "read_nodes", return_value=nodes),
            mock.patch("click.get_app_dir", return_value=self.folder),
        ):
            self.assertIn("for: a.", self.output("maintain", "--abandon"))
        (change,) = connect.return_value.placement.change_traits.call_args_list
        provider, added, removed = change.args
        self.assertEqual(("a", (), MARKS), (provider, added, set(removed)))

    def test_a_dry_run_forgets_nothing(self):
        self.assert_refused("--abandon goes with neither", "maintain", "--abandon", "--dry-run")

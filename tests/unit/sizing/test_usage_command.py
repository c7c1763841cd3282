import csv
import io
import json
import tempfile
import unittest
from pathlib import Path

from click.testing import CliRunner

from dsm.cli.main import main
from tests.unit.sizing.clouds import cloud, flavor, server

CLOUD = cloud(
    server("a", cpu=8, memory=[], name="db", project="shop"),
    server("b", name="[red]web", project="shop"),
    server("c", cpu=[], memory=[], project="lab"),
    server("d", host=None, project="lab"),
)


def usage(data, *options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cloud.json")
        path.write_text(json.dumps(data))
        return CliRunner().invoke(main, ["usage", str(path), *options], env={"COLUMNS": "120"})


def csv_rows(data, *options):
    return list(csv.DictReader(io.StringIO(usage(data, "--csv", *options).stdout, newline="")))


class UsageCommandTest(unittest.TestCase):
    def test_json_adds_up_each_project(self):
        shop, lab = json.loads(usage(CLOUD, "--json").stdout)["projects"]
        self.assertEqual({"reserved": 16, "used": 8.2, "spare": 7, "short": 2}, shop["vcpus"])
        self.assertEqual(16384 - 2524, shop["memory_mb"]["spare"])
        self.assertEqual({"reserved": 8, "used": None, "spare": 0, "short": 0}, lab["vcpus"])
        self.assertIn("no samples", lab["servers"][0]["note"])

    def test_the_table_lists_projects_and_on_request_servers(self):
        output = usage(CLOUD).stdout
        self.assertRegex(output, r"shop +vCPUs +16 +8.2 +7 +2\s+GB +32 +1 +13.5 +0")
        self.assertIn("not resizable: 2 server(s)", output)
        self.assertIn("[red]web", usage(CLOUD, "--servers").stdout)

    def test_csv_has_a_row_for_each_project(self):
        rows = [(r["project"], r["vcpus_used"], r["vcpus_spare"]) for r in csv_rows(CLOUD)]
        self.assertEqual([("shop", "8.2", "7"), ("lab", "", "0")], rows)

    def test_names_stay_text_in_a_spreadsheet(self):
        taken = ["=1+1", "+1", "-web", "@SUM(A1)", " =1", "007", "1e5", "1-2", "TRUE"]
        plain = ["web-1", 'a,"b";c', "数据库", "9lives"]
        data = cloud(*(server(f"s{n}", name=name) for n, name in enumerate(taken + plain)))
        names = [row["name"] for row in csv_rows(data, "--servers")]
        self.assertEqual([f"'{name}" for name in taken] + plain, names)

    def test_control_characters_do_not_reach_a_spreadsheet(self):
        (row,) = csv_rows(cloud(server(name="\t=1\n\x1b[2J\0")), "--servers")
        self.assertEqual("' =1  [2J ", row["name"])

    def test_projects_go_by_name(self):
        data = cloud(server(project="4f2a", project_name="=shop"))
        self.assertRegex(usage(data).stdout, r"=shop +vCPUs")
        (row,) = csv_rows(data)
        self.assertEqual(("4f2a", "'=shop"), (row["project"], row["project_name"]))

    def test_it_names_the_flavors_that_would_free_most_and_they_would(self):
        flavors = [flavor("large", 8, 16384), flavor("medium", 4, 8192, disk_gb=10)]
        loads = [(0.2, 1000)] * 3 + [(1.5, 4000), (7, 9000)]
        servers = [server(str(n), *load, flavor="large") for n, load in enumerate(loads)]
        data = cloud(*servers, flavors=flavors)
        self.assertIn("if they existed", usage(data).stdout)
        missing = json.loads(usage(data, "--json").stdout)["missing_flavors"]
        found = [(one["vcpus"], one["memory_mb"], one["like"], one["servers"]) for one in missing]
        self.assertEqual([(2, 8192, "large", 4), (1, 4096, "large", 3)], found)

        flavors += [flavor(str(n), one["vcpus"], one["memory_mb"]) for n, one in enumerate(missing)]
        after = json.loads(usage(data, "--json").stdout)
        self.assertEqual([], after["missing_flavors"])
        for size in ("vcpus", "memory_mb"):
            promised = sum(one[f"{size}_freed"] for one in missing)
            self.assertEqual(promised, after["projects"][0][size]["spare"])

    def test_parameters_apply(self):
        self.assertEqual("15384", csv_rows(CLOUD, "-p", "mode=paper")[0]["memory_mb_spare"])

    def test_mistakes_are_named(self):
        for result, message in (
            (usage(CLOUD, "--json", "--csv"), "Choose one"),
            (usage(CLOUD, "-p", "history=1"), "history_hours"),
            (usage({"servers": []}), "not a snapshot"),
        ):
            self.assertNotEqual(0, result.exit_code)
            self.assertIn(message, result.output)

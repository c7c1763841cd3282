import tarfile

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from dsm.core.errors import InvalidInput
from dsm.simulation import traces
from dsm.simulation.traces.generator import generate
from tests.unit.simulation.base import WithFiles

CSV = """time,server,cpu,memory
2026-03-14 23:55,web,0.5,1200.5
2026-03-14 23:55,db,2,3000
2026-03-15 00:00,web,1.25,1300
2026-03-15 00:00,db,3,3100
"""
BITBRAINS = (
    "Timestamp [ms];\tCPU cores;\tCPU usage [%];\tMemory capacity provisioned [KB];\t"
    "Memory usage [KB]\n"
)


class PublishedFormats(WithFiles):
    def test_planetlab_has_a_folder_for_each_day(self):
        self.write("days/0303/b", "50\n100\n")
        self.write("days/0303/a", "10\n20\n")
        self.write("days/0309/c", "1\n2\n")
        self.write("days/README.md", "About")
        self.write("days/0303/.DS_Store", "\0")
        with tarfile.open(self.folder / "days.tar.xz", "w:xz") as tar:
            tar.add(self.folder / "days", ".")
        for path in self.folder / "days", self.folder / "days.tar.xz":
            trace = traces.read(path)
            self.assertEqual((trace.title, trace.names), (f"{path.name}, 0303", ["a", "b"]))
            assert_allclose(trace.cpu_share, [[0.1, 0.2], [0.5, 1]])
            self.assertTrue(np.isnan(trace.memory).all())
            self.assertEqual(traces.read(path, "0309").names, ["c"])
            with self.assertRaisesRegex(InvalidInput, "no folder 0101. Try 0303, 0309"):
                traces.read(path, "0101")

    def test_google_is_capped_at_the_size(self):
        trace = traces.read(self.write("vm_1_1", "10 20\n130 40\n"))
        assert_allclose([trace.cpu_share[0], trace.memory_share[0]], [[0.1, 1], [0.2, 0.4]])

    def test_bitbrains_with_repeats_gaps_and_resizes(self):
        rows = [(0, 2, 50), (301, 2, 10), (301, 2, 30), (600, 2, 150), (1200, 4, 50)]
        lines = [f"{1375308176 + s};\t{n};\t{use};\t2097152.0;\t1048576\n" for s, n, use in rows]
        self.write("1.csv", BITBRAINS + "".join(lines))
        self.write("2.csv", BITBRAINS + "1375308176;\t0;\t0;\t0;\t0\n")
        trace = traces.read(self.folder)
        self.assertEqual((trace.names, trace.resized), (["1"], {"1"}))
        self.assertEqual((trace.vcpus[0], trace.memory_mb[0], trace.memory[0, 0]), (4, 2048, 1024))
        assert_allclose(trace.cpu, [[1, 0.4, 2, np.nan, 2]])

    def test_materna_has_dates_with_the_day_first_and_decimal_commas(self):
        header = BITBRAINS.replace(" [ms]", "").replace("\t", "")
        rows = ("01.11.2015 23:55:00", "12,5"), ("02.11.2015 00:00:00", "50")
        lines = [f'"{time}";"4";"{use}";"2097152";"1048576"\n' for time, use in rows]
        trace = traces.read(self.write("01.csv", header + "".join(lines)))
        self.assertEqual((trace.interval, trace.names, trace.memory_mb[0]), (300, ["01"], 2048))
        assert_allclose(trace.cpu, [[0.5, 2]])

    def test_grafana_has_a_column_for_each_server(self):
        text = (
            '\ufeff"Time","Web-1","{vm=""db"", az=""1""}"\r\n'
            "2026-03-20 12:00:00,25.0%,50%\r\n2026-03-20 12:01:00,undefined,100%\r\n"
        )
        trace = traces.read(self.write("panel.csv", text))
        self.assertEqual((trace.interval, trace.names), (60, ["Web-1", '{vm="db", az="1"}']))
        assert_allclose(trace.cpu_share, [[0.25, np.nan], [0.5, 1]])

    def test_grafanas_plain_numbers_need_a_unit(self):
        path = self.write("panel.csv", "Time,a\n1774008000000,0.5\n1774008060000,0.75\n")
        with self.assertRaisesRegex(InvalidInput, "Line 2: `a` '0.5' has no unit"):
            traces.read(path)
        assert_allclose(traces.read(path, cpu_unit="cores").cpu, [[0.5, 0.75]])
        assert_allclose(traces.read(path, cpu_unit="fraction").cpu_share, [[0.5, 0.75]])
        assert_allclose(traces.read(path, cpu_unit="percent").cpu_share, [[0.005, 0.0075]])

    def test_a_bad_line_or_archive_is_named(self):
        self.write("day/a", "1\n2\nx\n")
        with self.assertRaisesRegex(InvalidInput, "day: a: Line 3: 'x'"):
            traces.read(self.folder / "day")
        with self.assertRaisesRegex(InvalidInput, "cut.tgz: The archive is damaged"):
            traces.read(self.write("cut.tgz", "x"))


class PlainCsv(WithFiles):
    def test_files_as_people_save_them(self):
        _, *rows = CSV.splitlines(keepends=True)
        european = CSV.replace(",", ";").replace(".", ",")
        for text in (
            CSV,
            "\ufeff" + CSV.replace("\n", "\r\n"),
            "Load in March\n\n" + CSV + ",,,\n\n",
            "Timestamp, VM, Use, MEMORY\n" + "".join(reversed(rows)),
            CSV.replace(",", "\t"),
            european.replace("3000", "3.000").replace("1200", "1.200"),
            CSV.replace("3000", '"3,000"'),
            CSV.replace("2026-03-14", "14/03/2026").replace("2026-03-15", "15/03/2026"),
            CSV.replace("2026-03-14 23:55", "3/14/26 11:55 PM"),
            CSV.replace("2026-03-15 00:00", "2026-03-15T01:00+01:00"),
            CSV.replace("2026-03-14 23:55", "0").replace("2026-03-15 00:00", "300"),
        ):
            with self.subTest(text):
                trace = traces.read(self.write("load.csv", text))
                self.assertEqual((trace.interval, trace.names), (300, ["db", "web"]))
                assert_array_equal(trace.cpu, [[2, 3], [0.5, 1.25]])
                assert_array_equal(trace.memory, [[3000, 3100], [1200.5, 1300]])
                assert_array_equal(trace.vcpus, [4, 2])

    def test_percent(self):
        for column, sign in ("CPU %", ""), ("cpu", "%"):
            text = f"time,server,{column},vcpus\n0,a,50{sign},8\n60,a,,8\n"
            assert_array_equal(traces.read(self.write("load.csv", text)).cpu, [[4, np.nan]])

    def test_refusals_name_the_place_and_the_cause(self):
        unclear = CSV.replace("2026-03-14", "03/04/2026").replace("2026-03-15", "03/05/2026")
        for text, cause in (
            ("", "The file is empty"),
            ("a,b\n1,2\n", "Expected a CSV with the columns"),
            (CSV.replace("cpu", "load"), "The header needs a `cpu`"),
            (CSV.replace("memory", "cpu"), "The header has more than one `cpu`"),
            (CSV.replace("1.25", "-1"), "Line 4: `cpu` '-1' is not an amount"),
            (CSV.replace("1.25", "lots"), "Line 4: `cpu` 'lots' is not a number"),
            (CSV.replace("1.25", "1,25"), "Line 4 has 5 fields"),
            (CSV.replace("1.25", "95"), "Line 4: `cpu` '95' is too many cores"),
            (CSV + "Total,,6.75,\n", "Line 6: `time` 'Total' is not a time"),
            (CSV + "2062-03-15 00:05,db,3,3100\n", "It has no samples for"),
            (unclear, "Line 2: .* could start with the day or the month"),
            ("time;server;cpu\n0;a;1,250\n", "Line 2: .* decimals or thousands"),
            ("time,server,cpu\n0,a,1\n", "No server has samples at two different times"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(InvalidInput, f"load.csv: {cause}"):
                traces.read(self.write("load.csv", text))

    def test_one_long_recording_among_many_short_ones(self):
        rows = [f"{60 * n},long,1\n" for n in range(2500)] + [f"0,s{n},1\n" for n in range(2500)]
        with self.assertRaisesRegex(InvalidInput, "spans 2,500 samples"):
            traces.read(self.write("load.csv", "time,server,cpu\n" + "".join(rows)))

    def test_another_encoding_or_too_large_a_file(self):
        path = self.write("load.csv", CSV.replace("db", "dé"), "cp1252")
        with self.assertRaisesRegex(InvalidInput, "Line 3 is not UTF-8"):
            traces.read(path)
        with path.open("wb") as sparse:
            sparse.truncate(2**30)
        with self.assertRaisesRegex(InvalidInput, "1,024 MiB, and the limit is 512"):
            traces.read(path)


class Generator(WithFiles):
    def test_the_seed_decides_and_afternoons_are_busy(self):
        trace = generate(200, 1, seed=3)
        assert_array_equal(trace.cpu, generate(200, 1, seed=3).cpu)
        self.assertFalse(np.array_equal(trace.cpu, generate(200, 1, seed=4).cpu))
        self.assertGreater(trace.cpu[:, 14 * 12].sum(), 1.5 * trace.cpu[:, 2 * 12].sum())
        self.assertLessEqual(max(trace.cpu_share.max(), trace.memory_share.max()), 1)

    def test_weekends_are_quiet(self):
        days = generate(200, 7).cpu.sum(axis=0).reshape(7, -1).sum(axis=1)
        self.assertLess(days[5:].max(), 0.9 * days[:5].min())

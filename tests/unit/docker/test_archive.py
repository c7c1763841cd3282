import contextlib
import io
import os
import tarfile
import tempfile
import unittest
from pathlib import Path

from dsm_docker.node import archive
from dsm_docker.records import NodeRefusal


def tar_of(*members):
    """Each is a name, a type and what it links to."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            member.size = 3 if kind == tarfile.REGTYPE else 0
            tar.addfile(member, io.BytesIO(b"bad"))
    return [content.getvalue()]


class ArchiveTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)
        self.inside, self.outside = self.root / "inside", self.root / "outside"
        self.outside.mkdir()
        (self.outside / "kept").write_text("good")

    def test_a_folder_comes_back_as_it_was(self):
        (self.outside / "link").symlink_to("/etc/hostname")
        os.link(self.outside / "kept", self.outside / "-twin\n")
        with (self.outside / "holes").open("wb") as holes:
            holes.truncate(2**30)
        chunks = list(archive.pack(self.outside))
        self.assertLess(sum(map(len, chunks)), 2**20)
        archive.unpack(chunks, self.inside)
        self.assertEqual(Path("/etc/hostname"), (self.inside / "link").readlink())
        self.assertTrue((self.inside / "kept").samefile(self.inside / "-twin\n"))
        self.assertEqual(2**30, (self.inside / "holes").stat().st_size)

    def test_nothing_is_written_outside(self):
        file, link, hard = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
        out = str(self.outside)
        for members in (
            [("../outside/kept", file, "")],
            [(f"{out}/kept", file, "")],
            [("door", link, out), ("door/kept", file, "")],
            [("door", link, "../outside"), ("door/new", file, "")],
            [("door", link, f"{out}/kept"), ("door", file, "")],
            [("door", hard, f"{out}/kept"), ("door", file, "")],
            [("door", link, out), ("twin", hard, "door/kept"), ("twin", file, "")],
        ):
            with self.subTest(members):
                with contextlib.suppress(NodeRefusal):
                    archive.unpack(tar_of(*members), self.inside)
                found = {path.name: path.read_text() for path in self.outside.iterdir()}
                self.assertEqual({"kept": "good"}, found)
                self.assertEqual(1, (self.outside / "kept").stat().st_nlink)

    def test_a_link_from_one_archive_does_not_serve_the_next(self):
        archive.unpack(tar_of(("door", tarfile.SYMTYPE, str(self.outside))), self.inside)
        archive.unpack(tar_of(("door/kept", tarfile.REGTYPE, "")), self.inside)
        self.assertEqual("good", (self.outside / "kept").read_text())

    def test_a_cut_archive_is_refused(self):
        (whole,) = tar_of(("file", tarfile.REGTYPE, ""))
        with self.assertRaisesRegex(NodeRefusal, "tar: "):
            archive.unpack([whole[:513]], self.inside)

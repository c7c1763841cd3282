from dsm.atomic import write_atomically
from tests.unit.simulation.base import WithFiles


class Atomic(WithFiles):
    def test_the_new_file_is_private_and_alone(self):
        path = self.write("cloud.json", "old")
        write_atomically(path, b"new")
        self.assertEqual((path.read_bytes(), path.stat().st_mode & 0o777), (b"new", 0o600))
        self.assertEqual(list(self.folder.iterdir()), [path])

    def test_a_failure_leaves_no_draft(self):
        taken = self.write("taken/file", "").parent
        with self.assertRaises(IsADirectoryError):
            write_atomically(taken, b"new")
        self.assertEqual(list(self.folder.iterdir()), [taken])

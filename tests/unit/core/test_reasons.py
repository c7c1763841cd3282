import unittest
from unittest import mock

from dsm.core import reasons
from dsm.core.reasons import Code
from dsm.core.reasons.base import WORDINGS


class CodeTest(unittest.TestCase):
    def setUp(self):
        wordings = mock.patch.dict(WORDINGS)
        wordings.start()
        self.addCleanup(wordings.stop)

    def test_two_members_cannot_have_the_same_wording(self):
        with self.assertRaisesRegex(ValueError, "first and second have the same wording"):
            Code("Twins", {"FIRST": "it is so", "SECOND": "it is so"})

    def test_two_subjects_cannot_have_the_same_code(self):
        with self.assertRaisesRegex(ValueError, "Two reasons have the code locked"):
            Code("Other", {"LOCKED": reasons.Fixed.LOCKED.value})

    def test_every_code_is_of_an_exported_subject(self):
        exported = [getattr(reasons, name) for name in reasons.__all__]
        codes = {one.code for kind in exported if issubclass(kind, Code) for one in kind}
        self.assertEqual(WORDINGS.keys(), codes)

"""The pages of section 3 against the library. Usage: manual_test.py LIBDAT2 SOURCE_ROOT PAGE..."""
import re
import shutil
import sys
import unittest
from pathlib import Path

from interface import run


class Manual(unittest.TestCase):
    def test_every_call_has_a_page_and_a_place_in_the_overview(self):
        calls = set(re.findall(r"(\w+)@@DAT_2\.0", run("nm", "-D", "--defined-only", LIBRARY)))
        overview = set(re.findall(r"\.Xr (\w+) 3", Path(ROOT, "dat/man/dat.7").read_text()))
        self.assertEqual(len(calls), 84)
        self.assertLessEqual(calls, overview)
        self.assertLessEqual(overview, PAGES.keys())

    def test_a_page_has_its_comment_what_its_section_shares_and_its_types(self):
        text = PAGES["dat_ep_post_send_with_invalidate"].read_text()
        for part in ("The same as\n.Xr dat_ep_post_send 3 ,", "A post queues an operation",
                     "} DAT_LMR_TRIPLET;", ".Xr dat_ep_post_recv 3"):
            self.assertIn(part, text)

    @unittest.skipUnless(shutil.which("mandoc"), "needs mandoc")
    def test_the_pages_are_well_formed(self):
        self.assertEqual(run("mandoc", "-T", "lint", "-W", "warning", *map(str, PAGES.values())), "")


if __name__ == "__main__":
    LIBRARY, ROOT = sys.argv[1:3]
    PAGES = {Path(path).stem: Path(path) for path in sys.argv[3:]}
    unittest.main(argv=sys.argv[:1])

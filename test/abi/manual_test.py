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

    def test_each_call_with_a_timeout_gives_its_unit(self):
        timed = [name for name, path in PAGES.items() if "DAT_TIMEOUT timeout" in path.read_text()]
        self.assertEqual(len(timed), 5)
        for name in timed:
            self.assertIn("is in microseconds", PAGES[name].read_text(), name)

    def test_the_pages_of_posts_and_waits_show_a_completion_and_the_cause_of_each_status(self):
        header = Path(ROOT, "dat/include/dat2/udat/event.h").read_text()
        statuses = set(re.findall(r"DAT_DTO_ERR_\w+", header))
        self.assertEqual(len(statuses), 11)
        for name in "dat_evd_wait", "dat_evd_dequeue", "dat_ep_post_send", "dat_srq_post_recv":
            text = PAGES[name].read_text()
            self.assertIn("} DAT_DTO_COMPLETION_EVENT_DATA;", text, name)
            self.assertEqual(set(re.findall(r"(DAT_DTO_ERR_\w+) = \d+,? +/\* \w", text)), statuses, name)

    @unittest.skipUnless(shutil.which("mandoc"), "needs mandoc")
    def test_the_pages_are_well_formed(self):
        self.assertEqual(run("mandoc", "-T", "lint", "-W", "warning", *map(str, PAGES.values())), "")


if __name__ == "__main__":
    LIBRARY, ROOT = sys.argv[1:3]
    PAGES = {Path(path).stem: Path(path) for path in sys.argv[3:]}
    unittest.main(argv=sys.argv[:1])

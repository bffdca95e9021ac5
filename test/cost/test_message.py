#!/usr/bin/env python3
"""A small send allocates nothing and makes no system call but the transfer itself.

    test_message.py WORKLOAD ADAPTER...
"""

import os
import pathlib
import resource
import sys
import unittest

from counts import Subject

MESSAGES = 2000
# A caller that loses its CPU for a while has to wake the other end, once.
SELDOM = 0.05
# The calls that are the transfer. Soft-RoCE's doorbell is a write.
TRANSFER_CALLS = {"ofa-v2-soft": 0, "lab-cma": 1, "lab-scm": 1, "lab-ucm": 1}


def subjects():
    return [Subject(pathlib.Path(sys.argv[1]).resolve(), name, dict(os.environ)) for name in sys.argv[2:]]


class SmallSend(unittest.TestCase):
    def test_allocates_nothing(self):
        for subject in subjects():
            with self.subTest(subject.adapter):
                profiles = subject.profiles(polled=200, connections=1)
                self.assertGreater(profiles["connections"].allocations, 0, "allocations go unseen")
                self.assertEqual(profiles["polled"].allocations, 0)

    def test_makes_no_system_call_of_its_own(self):
        # Over TCP every poll is a system call.
        for subject in (subject for subject in subjects() if subject.adapter != "ofa-v2-soft-tcp"):
            with self.subTest(subject.adapter):
                calls = subject.system_calls("polled", MESSAGES, all_threads=False)
                self.assertLess(sum(calls.values()), TRANSFER_CALLS[subject.adapter] + SELDOM, calls)


class TwoThreads(unittest.TestCase):
    def test_write_no_common_cache_line_for_each_message(self):
        messages = 100
        # Tracing every store is slow, and very slow in the lab.
        full = os.environ.get("DAT_TEST_FULL", "0") != "0"
        chosen = [subject for subject in subjects() if full or subject.adapter == "ofa-v2-soft"]
        if not chosen:
            self.skipTest("only with DAT_TEST_FULL=1")
        for subject in chosen:
            with self.subTest(subject.adapter):
                first, second = ({line for line, stores in turn.items() if stores >= messages // 2}
                                 for turn in subject.stores_by_turn("two_threads", messages))
                self.assertGreater(min(len(first), len(second)), 10, "stores go unseen")
                self.assertEqual(first & second, set())


class EmptyCnoWait(unittest.TestCase):
    def test_costs_no_more_with_many_idle_evds(self):
        subject = subjects()[0]
        if subject.adapter.startswith("lab-"):
            self.skipTest("the core is the same for all providers")
        profiles = subject.profiles(few_evds=1000, many_evds=1000)
        few, many = (profile.callers_instructions for profile in profiles.values())
        self.assertLess(many, 1.1 * few)


class Growth(unittest.TestCase):
    def test_connections_evds_and_regions_cost_no_more_each_when_there_are_ten_times_as_many(self):
        subject = subjects()[0]
        if subject.adapter.startswith("lab-"):
            self.skipTest("at_scale.py does that")
        # Valgrind keeps a program to the soft limit that it starts with.
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        for phase in "crowd", "separate":
            with self.subTest(phase):
                few, many = (subject.profiles(**{phase: count})[phase].instructions for count in (100, 1000))
                print(f"{phase}: {few:,.0f} instructions for each of 100, {many:,.0f} for each of 1,000")
                self.assertLess(many, 1.2 * few)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)

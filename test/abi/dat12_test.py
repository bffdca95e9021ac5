"""Holds the 1.2 headers to the binary interface of OFA compat-dapl 1.2.19, on a 64-bit machine.

The tables give what differs from DAT 2.0. All else must equal the 2.0 headers, which abi_test.py holds
to Debian's.

Usage: dat12_test.py INCLUDE_12 INCLUDE_20
"""
import os
import re
import struct
import sys
import unittest
from pathlib import Path

from interface import Interface, compile_text

# The size, then members at their offsets. After "...", those before lie as in 2.0. A * marks a DAT_VLEN.
LAYOUTS = {
    "lmr_triplet": "24: 0 lmr_context, 4 pad, 8 virtual_address, 16 segment_length*",
    "rmr_triplet": "24: 0 rmr_context, 4 pad, 8 target_address, 16 segment_length*",
    "event": "48: 0 event_number, 8 evd_handle, 16 event_data",
    "event_data": "32: ... 0 software_event_data",
    "dto_completion_event_data": "32: 0 ep_handle, 8 user_cookie, 16 status, 24 transfered_length*",
    "cr_arrival_event_data": "32: 0 sp_handle, 8 local_ia_address_ptr, 16 conn_qual, 24 cr_handle",
    "sp_handle": "8: 0 rsp_handle, 0 psp_handle",
    "cno_param": "24: 0 ia_handle, 8 agent",
    "lmr_param": """80: ... 48 mem_priv, 52 lmr_context, 56 rmr_context, 64 registered_size,
        72 registered_address""",
    "rmr_param": "48: 0 ia_handle, 8 pz_handle, 16 lmr_triplet, 40 mem_priv, 44 rmr_context",
    "ep_attr": """104: 0 service_type, 8 max_message_size*, 16 max_rdma_size*, 24 qos,
        28 recv_completion_flags, 32 request_completion_flags, 36 max_recv_dtos, 40 max_request_dtos,
        44 max_recv_iov, 48 max_request_iov, 52 max_rdma_read_in, 56 max_rdma_read_out, 60 srq_soft_hw,
        64 max_rdma_read_iov, 68 max_rdma_write_iov, 72 ep_transport_specific_count,
        80 ep_transport_specific, 88 ep_provider_specific_count, 96 ep_provider_specific""",
    "ep_param": """192: 0 ia_handle, 8 ep_state, 16 local_ia_address_ptr, 24 local_port_qual,
        32 remote_ia_address_ptr, 40 remote_port_qual, 48 pz_handle, 56 recv_evd_handle,
        64 request_evd_handle, 72 connect_evd_handle, 80 srq_handle, 88 ep_attr""",
    "ia_attr": """688: ... 564 max_lmrs, 568 max_lmr_block_size*, 576 max_lmr_virtual_address, 584 max_pzs,
        592 max_message_size*, 600 max_rdma_size*, 608 max_rmrs, 616 max_rmr_target_address, 624 max_srqs,
        628 max_ep_per_srq, 632 max_recv_per_srq, 636 max_iov_segments_per_rdma_read,
        640 max_iov_segments_per_rdma_write, 644 max_rdma_read_in, 648 max_rdma_read_out,
        652 max_rdma_read_per_ep_in_guaranteed, 656 max_rdma_read_per_ep_out_guaranteed,
        660 num_transport_attr, 664 transport_attr, 672 num_vendor_attr, 680 vendor_attr""",
    "provider_attr": """504: ... 484 rdma_write_for_rdma_read_req, 488 num_provider_specific_attr,
        496 provider_specific_attr""",
    "provider": "560: ... 552 srq_set_lw_func"}

# Names, and the value of the first; each further one has the next bit.
MASKS = (
    ("EP_FIELD_", "LOCAL_IA_ADDRESS_PTR LOCAL_PORT_QUAL REMOTE_IA_ADDRESS_PTR REMOTE_PORT_QUAL PZ_HANDLE "
     "RECV_EVD_HANDLE REQUEST_EVD_HANDLE CONNECT_EVD_HANDLE SRQ_HANDLE", 0x4),
    ("IA_FIELD_IA_", "NUM_TRANSPORT_ATTR TRANSPORT_ATTR NUM_VENDOR_ATTR VENDOR_ATTR", 1 << 31),
    ("PROVIDER_FIELD_", "NUM_PROVIDER_SPECIFIC_ATTR PROVIDER_SPECIFIC_ATTR", 0x1000000),
    ("LMR_FIELD_", "LMR_CONTEXT RMR_CONTEXT REGISTERED_SIZE REGISTERED_ADDRESS", 0x40))
VALUES = {
    "VERSION_MAJOR": 1, "VERSION_MINOR": 2, "NOT_IMPLEMENTED": 0xFFFF0000, "INVALID_ARG1": 0x24,
    "NAME_NOT_REGISTERED": 0x62, "SRQ_STATE_OPERATIONAL": 0, "SRQ_STATE_ERROR": 1, "EP_FIELD_ALL": 0x7FFFF7FF,
    "IA_FIELD_ALL": 0x7FFFFFFFF, "IA_ALL": 0x7FFFFFFFF, "PROVIDER_FIELD_ALL": 0x3FFFFFF,
    "LMR_FIELD_ALL": 0x3FF, "RMR_FIELD_ALL": 0x1F, "CNO_FIELD_AGENT": 0x2, "CNO_FIELD_ALL": 0x3}
SIGNATURES = {
    "dat_cr_reject": "DAT_CR_HANDLE",
    "dat_lmr_create": "DAT_IA_HANDLE, DAT_MEM_TYPE, DAT_REGION_DESCRIPTION, DAT_VLEN, DAT_PZ_HANDLE, "
    "DAT_MEM_PRIV_FLAGS, DAT_LMR_HANDLE*, DAT_LMR_CONTEXT*, DAT_RMR_CONTEXT*, DAT_VLEN*, DAT_VADDR*",
    "dat_rmr_bind": "DAT_RMR_HANDLE, const DAT_LMR_TRIPLET*, DAT_MEM_PRIV_FLAGS, DAT_EP_HANDLE, "
    "DAT_RMR_COOKIE, DAT_COMPLETION_FLAGS, DAT_RMR_CONTEXT*"}

PROBE = r"""
#include <stdio.h>
#include <typeinfo>
#define SIZE(t) printf("%s=%zu\n", #t, sizeof(t));
#define MEMBER(t, m) printf("%s.%s=%zu %s\n", #t, #m, offsetof(t, m), typeid(((t*)0)->m).name());
#define VALUE(v) printf("%s=%lld\n", #v, (long long)(v));
#define CALL(f) printf("%s=%s\n", #f, typeid(f).name());
int main() {
"""


def facts(interface):
    """By name: each type's size, member's offset and type, constant's value and function's type."""
    constants = interface.expand([name for name, takes in interface.macros.items() if takes is None])
    numbers = [name for name, text in constants.items()
               if re.search(r"\b\d", text) and not re.search('["{]', text)]
    lines = [f"SIZE({name})" for name in interface.types]
    lines += [f"MEMBER({owner}, {member})" for owner, member in interface.members]
    lines += [f"VALUE({name})" for name in interface.enumerators + numbers]
    lines += [f"CALL({name})" for name in interface.functions]
    output = interface.probe(PROBE + "\n".join(lines) + "}")
    return dict(re.sub("^(struct|union) ", "", line).split("=") for line in output)


def offsets(found, tag):
    return [(int(fact.split()[0]), name.split(".", 1)[1]) for name, fact in found.items()
            if name.startswith(f"dat_{tag}.")]


class Dat12Headers(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.interface = Interface(INCLUDE_12, "dat")
        cls.old, cls.new = facts(cls.interface), facts(Interface(INCLUDE_20))

    @unittest.skipUnless(struct.calcsize("P") == 8, "the offsets are those of a 64-bit machine")
    def test_the_changed_structures(self):
        for tag, layout in LAYOUTS.items():
            expected = [(int(offset), name) for offset, name in re.findall(r"(\d+) (\w+)", layout)]
            if "..." in layout:
                as_in_20 = offsets(self.new, tag)
                expected[:0] = as_in_20[:as_in_20.index(expected[0])]
            self.assertEqual(offsets(self.old, tag), expected, tag)
            self.assertEqual(self.old[f"DAT_{tag.upper()}"], layout.split(":")[0], tag)
            for name in re.findall(r"(\w+)\*", layout):
                self.assertEqual(self.old[f"dat_{tag}.{name}"].split()[1], "m", name)  # unsigned long

    def test_every_other_fact_is_listed_or_as_in_20(self):
        expected = dict(self.new)
        subtypes = self.interface.enumerators
        for first, last, value in (("INVALID_HANDLE1", "INVALID_STATE_SRQ_IN_USE", 0x1A),
                                   ("PRIVILEGES_READ", "THREAD_SAFETY_NOT_FOUND", 0x57)):
            for name in subtypes[subtypes.index(f"DAT_{first}"):subtypes.index(f"DAT_{last}") + 1]:
                expected[name] = str(int(self.new[name]) - int(self.new[f"DAT_{first}"]) + value)
        for prefix, names, first in MASKS:
            expected.update({f"DAT_{prefix}{name}": str(first << i) for i, name in enumerate(names.split())})
        expected.update({f"DAT_{name}": str(value) for name, value in VALUES.items()})
        changed = {f"DAT_{tag.upper()}" for tag in LAYOUTS} | SIGNATURES.keys()
        their_members = tuple(f"dat_{tag}." for tag in LAYOUTS)
        rest = {name: fact for name, fact in self.old.items()
                if name not in changed and not name.startswith(their_members)}
        self.assertEqual(rest, {name: expected.get(name) for name in rest})

    def test_nothing_is_missing_and_nothing_of_20_has_crept_in(self):
        kinds = "functions", "types", "enumerators", "members"
        counts = [len(getattr(self.interface, kind)) for kind in kinds]
        self.assertEqual(counts, [72, 177, 296, 261])
        macros = [name for name in self.interface.macros if "_" not in (name[0], name[-1])]
        self.assertEqual(len([name for name in macros if not name.startswith("UDAPL_VERSION")]), 212)
        self.assertEqual([name for name in (*self.old, *self.interface.macros)
                          if re.search("EXTENSION|CSP|_HA_|SO_VIRTUAL|DAT_API|DAT_EXPORT", name)], [])

    def test_the_changed_calls(self):
        text = "".join(f"DAT_RETURN (*const a_{name})({parameters}) = {name};\n"
                       for name, parameters in SIGNATURES.items())
        compile_text(INCLUDE_12, "c++", self.interface.includes + text, "-fsyntax-only")

    def test_each_of_the_ten_headers_stands_alone(self):
        headers = [path.name for path in Path(INCLUDE_12, "dat").glob("*.h")]
        self.assertEqual({*headers, "dat_ib_extensions.h"},
                         {path.name for path in Path(INCLUDE_20, "dat2").glob("*.h")})
        for header in headers:
            for language, standard in ("c", "-std=c99"), ("c++", "-std=c++11"):
                compile_text(INCLUDE_12, language, f"#include <dat/{header}>\ntypedef int not_empty;\n",
                             standard, "-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror")


if __name__ == "__main__":
    INCLUDE_12, INCLUDE_20 = map(os.path.abspath, sys.argv[1:3])
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])

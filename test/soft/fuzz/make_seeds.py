#!/usr/bin/env python3
"""Writes the seeds that both fuzzers start from: one sound exchange of each kind."""

import pathlib
import struct

SEND, INVALIDATE, WRITE, IMMEDIATE, READ, ADD, SWAP, MORE = range(1, 9)
REPLY, ACK, RNR_NAK, RESUME = range(9, 13)
FAULT = 15
RESENT, ACK_REQUEST = 2, 16
PASS = bytes([2, 255, 255])
RECEIVE = bytes([1, 0, 100, 100])
FREE_TARGET = bytes([1, 1, 0, 0])
OUR_WRITE, OUR_READ, OUR_SEND, OUR_ADD = (bytes([1, action, 80, 80]) for action in (6, 2, 3, 4))
OUR_FENCED_SEND = bytes([1, 192, 20, 20])


def frame(kind: int, size: int = 0, length: int = 0, acknowledged: int = 0, flags: int = 0) -> bytes:
    return b"\0" + struct.pack("<BBHIIIIIQ", kind, flags, 0, acknowledged, size, length, 0, 1, 0) + PASS


SEEDS = {
    "send": RECEIVE + frame(SEND, 8, 8) + RECEIVE + frame(SEND, 40, 90) + frame(MORE, 50),
    "refused": frame(SEND, 8, 8) + frame(WRITE, 8, 8) + RECEIVE + frame(SEND, 8, 8, flags=RESENT),
    "write": frame(WRITE, 64, 128) + frame(MORE, 64) + RECEIVE + frame(IMMEDIATE, 8, 8),
    "freed": frame(WRITE, 64, 128) + FREE_TARGET + frame(MORE, 64),
    "invalidate": RECEIVE + frame(INVALIDATE, 8, 8),
    "read": frame(READ, 0, 100) + frame(ADD, 16, 8) + frame(SWAP, 16, 8),
    "replies": OUR_READ + PASS + frame(REPLY, 30) + frame(REPLY, 50) + OUR_ADD + PASS + frame(REPLY, 8),
    "resend": OUR_SEND + OUR_WRITE + PASS * 2 + frame(RNR_NAK) + frame(RESUME) + frame(ACK, acknowledged=1),
    "behind": frame(READ, 0, 100) + frame(WRITE, 8, 8) + frame(ACK, flags=ACK_REQUEST) + frame(SEND, 8, 8),
    "fenced": OUR_READ + OUR_FENCED_SEND + PASS + frame(REPLY, 80) + frame(ACK, acknowledged=1),
    "fault": OUR_WRITE + PASS + frame(FAULT),
}

if __name__ == "__main__":
    folder = pathlib.Path(__file__).parent / "seeds"
    folder.mkdir(exist_ok=True)
    for number, (name, steps) in enumerate(SEEDS.items()):
        (folder / name).write_bytes(bytes([(number + 2) % 8]) + steps)

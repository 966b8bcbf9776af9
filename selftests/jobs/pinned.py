# SPDX-License-Identifier: MIT
"""What the Python jobs share: their buffers, and the evidence that these are pinned."""
import ctypes
import json
import os
import subprocess
import sys


def address_of(buffer):
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def pattern(seed, length):
    """Differs with the seed, and from page to page."""
    return (bytes((seed + i) % 251 for i in range(251)) * (length // 251 + 1))[:length]


def expect(good, complaint):
    if not good:
        sys.exit(complaint)


def pinned_bytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmPin:")) * 1024


def require_pinned(address, length):
    expect(pinned_bytes() >= length, "too little is pinned")
    if "JOB_CHECKS_MARKS" not in os.environ:
        return
    listing = subprocess.check_output(["fsctl", "marks", "--json", str(os.getpid())])
    marks = [(int(mark["address"], 16), mark["length"]) for mark in json.loads(listing)["marks"]]
    expect(any(start <= address and address + length <= start + size for start, size in marks),
           "the buffer is not marked")


def expect_success(worker):
    worker.join()
    expect(worker.exitcode >= 0, f"the child died of signal {-worker.exitcode}")
    expect(worker.exitcode == 0, "the child failed")

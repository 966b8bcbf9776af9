# SPDX-License-Identifier: MIT
"""A pyverbs program whose child reads a buffer that the adapter then overwrites."""
import multiprocessing

from loopback import Loopback
from pinned import address_of, expect, expect_success, pattern, require_pinned

LENGTH = 1 << 20


def read_later():
    overwritten.wait()
    expect(buffer == pattern(1, LENGTH), "the child has wrong bytes")


forking = multiprocessing.get_context("fork")
overwritten = forking.Event()
adapter = Loopback()
buffer = bytearray(LENGTH)
mr = adapter.register(address_of(buffer), LENGTH)
adapter.write(mr, pattern(1, LENGTH))
require_pinned(address_of(buffer), LENGTH)

worker = forking.Process(target=read_later, daemon=True)
worker.start()
buffer[:] = bytes(LENGTH)
adapter.write(mr, pattern(2, LENGTH))
expect(buffer == pattern(2, LENGTH), "RDMA write: wrong bytes")
overwritten.set()
expect_success(worker)

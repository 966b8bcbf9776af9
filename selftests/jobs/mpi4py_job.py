# SPDX-License-Identifier: MIT
"""Two mpi4py ranks, each with multiprocessing workers that read its message buffer."""
import multiprocessing

from mpi4py import MPI

from loopback import Loopback
from pinned import address_of, expect, expect_success, pattern, pinned_bytes, require_pinned

LENGTH = 1 << 20


def transfer(seed):
    if world.rank == 0:
        buffer[:] = pattern(seed, LENGTH)
        world.Send(buffer, dest=1)
    else:
        buffer[:] = bytes(LENGTH)
        world.Recv(buffer, source=0)
        expect(buffer == pattern(seed, LENGTH), "the receiver has wrong bytes")


def read_later():
    overwritten.wait()
    expect(buffer == pattern(1, LENGTH), "the child has wrong bytes")


world = MPI.COMM_WORLD
forking = multiprocessing.get_context("fork")
overwritten = forking.Event()
buffer = bytearray(LENGTH)
transfer(1)
# Over libfabric, Open MPI keeps only buffers of its own pinned.
expect(pinned_bytes(), "MPI does not use RDMA")
mr = Loopback().register(address_of(buffer), LENGTH)
require_pinned(address_of(buffer), LENGTH)

workers = [forking.Process(target=read_later, daemon=True) for _ in range(2)]
for worker in workers:
    worker.start()
transfer(2)
overwritten.set()
for worker in workers:
    expect_success(worker)

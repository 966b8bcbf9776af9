# SPDX-License-Identifier: MIT
"""A DataLoader's eight workers read a tensor that RDMA refills during each epoch."""
import torch
from torch.utils.data import DataLoader, TensorDataset

from loopback import Loopback
from pinned import expect, pattern, require_pinned

ROWS, ROW, EPOCHS = 64, 32 << 10, 3
LENGTH = ROWS * ROW

adapter = Loopback()
data = torch.zeros(ROWS, ROW, dtype=torch.uint8)
mr = adapter.register(data.data_ptr(), LENGTH)
adapter.write(mr, pattern(0, LENGTH))
require_pinned(data.data_ptr(), LENGTH)
loader = DataLoader(TensorDataset(data), batch_size=2, num_workers=8,
                    multiprocessing_context="fork")

for epoch in range(EPOCHS):
    # This forks the workers. They read half of the rows only after the refill.
    batches = iter(loader)
    data.zero_()
    adapter.write(mr, pattern(epoch + 1, LENGTH))
    expect(data.numpy().tobytes() == pattern(epoch + 1, LENGTH), "RDMA write: wrong bytes")
    seen = b"".join(rows.numpy().tobytes() for rows, in batches)
    expect(seen == pattern(epoch, LENGTH), "the workers have wrong bytes")

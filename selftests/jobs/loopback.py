# SPDX-License-Identifier: MIT
"""Real RDMA writes through pyverbs, looped back inside one adapter."""
import os

from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context, get_device_list
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

from pinned import expect

# From <infiniband/verbs.h>, because pyverbs has moved its own between releases.
LOCAL_AND_REMOTE_WRITE, QPT_RC, WR_RDMA_WRITE = 3, 2, 0
PIECE = 64 << 10


class Loopback:
    def __init__(self):
        context = Context(name=get_device_list()[0].name.decode())
        index = int(os.environ.get("FORKSAFE_TEST_GID_INDEX", 1))
        self.pd = PD(context)
        self.cq = CQ(context, 4)
        self.qp = QP(self.pd, QPInitAttr(qp_type=QPT_RC, scq=self.cq, rcq=self.cq, cap=QPCap()))
        attr = QPAttr()
        attr.qp_access_flags = LOCAL_AND_REMOTE_WRITE
        attr.dest_qp_num = self.qp.qp_num
        attr.timeout, attr.retry_cnt = 20, 7
        route = GlobalRoute(dgid=context.query_gid(1, index), sgid_index=index)
        attr.ah_attr = AHAttr(gr=route, is_global=1, port_num=1)
        self.qp.to_rts(attr)
        self.source = MR(self.pd, PIECE, LOCAL_AND_REMOTE_WRITE)

    def register(self, address, length):
        return MR(self.pd, length, LOCAL_AND_REMOTE_WRITE, address=address)

    def write(self, mr, data):
        for offset in range(0, len(data), PIECE):
            piece = data[offset:offset + PIECE]
            self.source.write(piece, len(piece))
            request = SendWR(opcode=WR_RDMA_WRITE, num_sge=1,
                             sg=[SGE(self.source.buf, len(piece), self.source.lkey)])
            request.set_wr_rdma(mr.rkey, mr.buf + offset)
            self.qp.post_send(request)
            done = 0
            while not done:
                done, completions = self.cq.poll()
            expect(completions[0].status == 0, "an RDMA write failed")

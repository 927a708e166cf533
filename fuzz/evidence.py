"""Targets for the readers of `--with`."""

import json
import tempfile
from pathlib import Path

from rdmascope.analysis.one_pass import Analysis
from rdmascope.facts.settings import Settings
from rdmascope.topics.evidence.gather import gather
from support import CAPTURES

_FOLDER = tempfile.TemporaryDirectory(prefix="rdmascope-fuzz-")
NEXT_FILE = b"\f"

_LOGS = (
    b"n1:7:8 [0] NCCL INFO NET/IB: Dev 0 Port 1 qpn 291 mtu 5 GID 3 (0/70200C0FFFF0000)\n"
    b"n1:7:8 [0] net_ib.cc:9 NCCL WARN NET/IB : mlx5_0:1 Got async event : port error\n",
    b"[n1:77:0:77] ib_mlx5_log.c:177  Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n"
    b"[n1:77:0:77] ib_mlx5_log.c:177  RC QP 0x1a2 wqe[3]: SEND [rqpn 0x2b4 rlid 9]\n",
    b"from n1 to: n2 error polling LP CQ with status RETRY EXCEEDED ERROR status number 12 for wr_id 1\n",
    b"Mar  4 10:15:41 n1 kernel: [900.000001] mlx5_core 0000:3b:00.0 eth2: Link down\nmlx5_0: WC error: 10, M\n",
)
# A number stands where a later snapshot differs.
_TABLES = (
    b"/sys/class/infiniband/mlx5_0/ports/1/hw_counters/packet_seq_err:%d\n",
    b"link mlx5_0/1 out_of_buffer %d\nlink mlx5_0/1 lqpn 40 rqpn 73 type RC pid 88 comm app\n",
    b'[{"ifname":"rxe0","port":1,"retry_exceeded_err":%d}]\n',
    b"# rdmascope snapshot of n1 at 179855310%d\nmlx5_0 1 3 fe80:0000:0000:0000:0000:0000:0000:0001 v2 eth2\n",
    b"n1: NIC statistics:\nn1:   rx_prio3_pause: %d\n",
    b"# Port counters: Lid 2 port 7 (CapMask: 0x1300)\nLinkDownedCounter:...%d\n",
    b'Errors for 0x20 "leaf1"\n GUID 0x20 port 7: [PortRcvErrors == %d]\n',
    b'Switch 8 "S-0000000000200000" # "s" lid 2\n[1] "H-0000000000100000"[1](11) # "n" lid 3 %dxSDR\n',
    b'Switch: 0x0000000000200000 s:\n 2 7[  ] ==( %dX 10.0 Gbps Active/ LinkUp)==> 3 7[  ] "t" ( Could be 4X)\n',
)


def log_seeds():
    return [*_LOGS, (CAPTURES / "logs/slurm-42.out").read_bytes()]


def table_seeds():
    pairs = (table % 4 + NEXT_FILE + table % 1 for table in _TABLES)
    return [*pairs, (CAPTURES / "logs/hosts").read_bytes()]


def read_evidence(data):
    paths = []
    for name, text in zip(("a.before", "a.after", "other"), data.split(NEXT_FILE, 2), strict=False):
        paths.append(Path(_FOLDER.name, name))
        paths[-1].write_bytes(text)
    report = Analysis(Settings(evidence=gather(paths, alone=True))).finish()
    json.dumps(report.to_dict())
    for finding in report.findings:
        assert (finding.summary + finding.advice).isprintable()

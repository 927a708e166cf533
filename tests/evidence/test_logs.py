import gzip
import random

import pytest

import rdmascope
from rdmascope.topics.evidence.readers import text
from support import CAPTURES, LAB

SLURM = CAPTURES / "logs/slurm-42.out"


def nccl(host, words, level="INFO", pid=None, gpu=0):
    place = "net_ib.cc:9 " if level == "WARN" else ""
    return f"gpu{host}:{pid or 100 + host}:7 [{gpu}] {place}NCCL {level} {words}\n"


def start(*hosts):
    return "".join(
        nccl(host, f"NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0:198.51.100.{host}<0>")
        + nccl(host, f"comm 0x1 rank {rank} nranks {len(hosts)} cudaDev 0 busId 10 - Init COMPLETE")
        for rank, host in enumerate(hosts)
    )


def failed(host, peer, status=12, **options):
    words = f"NET/IB : Got completion from peer 198.51.100.{peer}<4> with status={status} opcode=0 len=0 vendor err 129"
    return nccl(
        host, f"{words} (Send) localGid ::ffff:192.0.2.{host} remoteGids::ffff:192.0.2.{peer}", "WARN", **options
    )


def blame(findings):
    return [(it["code"], it["culprit"], sorted(it["victims"])) for it in findings]


def test_two_ranks_accuse_the_peer_that_logs_nothing(cli):
    (finding,) = cli("analyze", "--json", "--with", SLURM).json["findings"]
    assert blame([finding]) == [("peer-silent", "192.0.2.13", ["192.0.2.12", "192.0.2.14"])]
    assert (finding["severity"], finding["frames"], finding["details"]["ranks"]) == ("error", [], [1, 3])
    assert finding["evidence"] == [{"file": str(SLURM), "line": line} for line in (11, 13)]
    assert "gpu13" in finding["advice"] and "10:15:41" in finding["summary"]


@pytest.mark.parametrize(
    ("errors", "culprits"),
    [
        ([(1, 2)], [None]),  # one line accuses only the path
        ([(1, 2), (2, 1)], [None]),
        ([(1, 2), (2, 3), (3, 4)], [None]),  # each exits, and the one before it times out
        ([(1, 2), (1, 3)], ["192.0.2.1"]),
        ([(1, 2), (3, 2), (2, 1), (2, 3)], ["192.0.2.2"]),
        ([(2, 3), (4, 3), (1, 2), (5, 2), (6, 2)], ["192.0.2.3"]),
        ([(1, 2), (3, 2), (4, 5), (6, 5)], ["192.0.2.2", "192.0.2.5"]),
    ],
)
def test_whom_the_timeouts_point_at(faults, errors, culprits):
    found = faults({"log": start(*range(1, 7)) + "".join(failed(*pair) for pair in errors)})
    assert sorted((it["culprit"] for it in found), key=str) == culprits
    assert sum(it["count"] for it in found) == len(errors)


def test_eight_ranks_of_one_host_are_one_witness(faults):
    log = "".join(failed(1, 2, pid=pid, gpu=pid - 1) for pid in range(1, 9))
    assert blame(faults({"log": log})) == [("peer-silent", None, ["192.0.2.1"])]


def test_a_port_that_went_down_accuses_its_own_host(faults):
    down = nccl(1, "NET/IB : mlx5_0:1 Got async event : port error", "WARN")
    found = faults({"log": start(1, 2) + down + failed(1, 2)})
    assert {(it["code"], it["culprit"]) for it in found} == {
        ("peer-silent", "192.0.2.1"),
        ("link-changed", "192.0.2.1"),
    }


@pytest.mark.parametrize(
    "words",
    [
        "NET/IB : Got completion from peer 198.51.100.3<4> with error 12, opcode 0, len 0, vendor err 129",
        "NET/IB: Got completion from peer 198.51.100.3<4> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0)",
        "NET/IB/GIN: Got completion from peer 198.51.100.3<4> with status=12 opcode=0 len=0 vendor err 129",
    ],
)
def test_each_release_words_it_its_own_way(faults, words):
    log = start(1, 2, 3) + nccl(1, words, "WARN") + nccl(2, words, "WARN")
    assert blame(faults({"log": log})) == [("peer-silent", "198.51.100.3", ["198.51.100.1", "198.51.100.2"])]


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([4], [("completion-error", "error", "192.0.2.1")]),
        ([5], [("completion-error", "warning", None)]),
        ([10, 5], [("nak-remote-access", "error", None)]),
        ([13], [("rnr-exhausted", "error", "192.0.2.2")]),
        ([99], [("completion-error", "error", "192.0.2.1")]),
    ],
)
def test_other_statuses(faults, statuses, expected):
    found = faults({"log": "".join(failed(1, 2, status) for status in statuses)})
    assert [(it["code"], it["severity"], it["culprit"]) for it in found] == expected


def test_a_job_that_fails_without_a_completion_gets_no_all_clear(report, faults):
    call = "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1"
    (finding,) = faults({"log": nccl(1, call, "WARN") + nccl(2, call, "WARN") + nccl(3, call)})
    assert (finding["code"], finding["details"]["hosts"]) == ("verbs-failed", ["gpu1", "gpu2"])
    timeout = "[rank3]:[E ProcessGroupNCCL.cpp:563] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL\n"
    assert report({"log": start(1) + timeout})["verdict"].startswith("Cannot tell: a collective timed out (log:3)")


def ucx(host, lid=9):
    head = f"[{host}.example:77:0:77] ib_mlx5_log.c:177  "
    return (
        f"{head}Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n",
        f"{head}RC QP 0x1a2 wqe[3]: SEND --e [inl len 10] [rqpn 0x2b4 dlid={lid} sl=0 port=1 src_path_bits=0]\n",
    )


def test_ucx_names_the_peer_on_a_later_line(faults):
    (one, two), (three, four) = ucx("n1"), ucx("n2")
    assert blame(faults({"log": one + three + two + four})) == [("peer-silent", "9", ["n1", "n2"])]


def test_adapters_with_the_factorys_description_are_not_one_host(faults):
    rows = (f'[{lid}] "H-{lid:016x}"[1]({lid}) # "MT4123 ConnectX6" lid {lid} 4xHDR\n' for lid in (8, 9))
    fabric = 'Switch 8 "S-0000000000200000" # "leaf1" lid 2\n' + "".join(rows)
    assert [it["culprit"] for it in faults({"log": "".join(ucx("n1", 8) + ucx("n2", 9)), "net": fabric})] == [None]


@pytest.mark.parametrize(
    "line",
    [
        "[n1:68 :0:68] ib_mlx5_log.c:115  FATAL: Error on mlx5_3:1 QP 0xe6 wqe[7]: Retry (synd 0x15 vend 0x81)",
        "[n1:68 :0:68] rc_verbs_iface.c:1 send completion with error: transport retry counter exceeded [qpn 0x1a2 ",
        "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129",
        "[90.000000] infiniband mlx5_0: dump_cqe:277:(pid 0): WC error: 12, Message: transport retry counter exceeded",
    ],
)
def test_a_line_that_names_no_peer_is_still_an_error(faults, line):
    assert [(it["code"], it["count"], it["culprit"]) for it in faults({"log": line})] == [("peer-silent", 1, None)]


def test_open_mpi_names_hosts(faults):
    line = "[[1,1],0][btl_openib_component.c:3:handle_wc] from {} to: n9 error polling LP CQ with status "
    log = "".join(line.format(host) + "RETRY EXCEEDED ERROR status number 12 for wr_id 1\n" for host in ("n1", "n2"))
    assert blame(faults({"log": log, "hosts": "192.0.2.9 n9\n"})) == [("peer-silent", "192.0.2.9", ["n1", "n2"])]


def test_a_link_that_goes_down_at_boot_is_no_fault(report, faults):
    line = "[{:12.6f}] mlx5_core 0000:3b:00.0 ens1np0: Link {}\n"
    boot = line.format(9, "down") + line.format(11, "up") + line.format(20, "down") + line.format(24, "up")
    assert report({"dmesg": boot})["findings"] == []
    (finding,) = faults({"dmesg": boot + line.format(86400, "down")})
    assert (finding["code"], finding["evidence"]) == ("link-changed", [{"file": "dmesg", "line": 5}])
    assert finding["advice"].endswith(": ethtool -m ens1np0")


def _outcome(report):
    return [{key: value for key, value in it.items() if key != "evidence"} for it in report["findings"]]


def test_logs_as_people_have_them_give_the_same_result(report, monkeypatch):
    clean = start(11, 12, 113, 14) + failed(12, 113) + failed(14, 113)
    expected, lines = _outcome(report({"log": clean})), clean.splitlines(keepends=True)
    rng = random.Random(1)
    for _ in range(25):
        monkeypatch.setattr(text, "BLOCK_BYTES", rng.choice([64, 301, 1 << 16]))
        prefix = rng.choice(["", "[default0]:", " 12: ", "[1,12]<stderr>:", "\x1b[36m(Worker pid=3)\x1b[0m "])
        noise = rng.choice(["", "step 7\n", " 40%|###\r", "caf\xe9 \0\0\n"])
        log = "".join(prefix + line + noise for line in lines).replace(
            "NCCL", rng.choice(["NCCL", "\x1b[1mNCCL\x1b[m"])
        )
        raw = log.replace("\n", rng.choice(["\n", "\r\n"])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        assert _outcome(report({"log": rng.choice([bytes, gzip.compress])(raw)})) == expected


def test_records_that_run_into_each_other_or_are_cut(faults):
    expected = [("peer-silent", "192.0.2.113", ["192.0.2.12", "192.0.2.14"])]
    head, one, other = start(12, 113, 14), failed(12, 113), failed(14, 113)
    for log in (one.strip() + other, one[:-3] + other, one[:-3] + "\n" + other):
        assert blame(faults({"log": head + log})) == expected
    cut_status = one[: one.index("=12") + 2] + "\n"  # it must not pass for status 1
    assert [it["details"]["status"] for it in faults({"log": head + cut_status})] == [None]


def test_a_line_is_tied_to_its_connection(report):
    found = report({"log": start(1, 2) + failed(1, 2)}, LAB / "retry_exceeded.a.pcap")
    (silent,) = (it for it in found["findings"] if it["code"] == "peer-silent")
    assert silent["connection"] and silent["evidence"] == [{"file": "log", "line": 5}]
    ends = found["connections"][silent["connection"] - 1]["ends"]
    assert {end["address"]: (end["host"], end["rank"]) for end in ends} == {
        "192.0.2.1": ("gpu1", 0),
        "192.0.2.2": ("gpu2", 1),
    }


def test_a_line_of_other_hosts_is_not_tied(faults):
    found = faults({"log": failed(1, 7)}, LAB / "retry_exceeded.a.pcap")
    assert sorted((bool(it["connection"]), bool(it["evidence"])) for it in found if it["code"] == "peer-silent") == [
        (False, True),
        (True, False),
    ]


def test_ranks_that_share_a_host_are_told_apart_by_qpn(cli, report):
    capture = LAB / "write_loss.a.pcap"
    end = next(
        it for it in cli("analyze", capture, "--json").json["connections"][0]["ends"] if it["address"][-1] == "1"
    )
    log = "".join(
        nccl(1, f"comm 0x1 rank {rank} nranks 16 cudaDev {rank} - Init COMPLETE", pid=50 + rank, gpu=rank)
        + nccl(1, f"NET/IB: Dev 0 Port 1 qpn {qpn} mtu 5 GID 3 (0/10200C0FFFF0000)", pid=50 + rank, gpu=rank)
        for rank, qpn in ((0, 9999), (5, end["qpn"]))
    )
    assert (
        end | {"host": "gpu1", "process": "pid 55", "rank": 5}
        in report({"log": log}, capture)["connections"][0]["ends"]
    )


def test_other_files_are_named_and_the_rest_is_used(cli, tmp_path):
    (notes := tmp_path / "notes\x1b[2J").write_text("dear diary\n")
    ran = cli("analyze", "--with", notes, SLURM)
    assert ran.status == 0 and "peer-silent" in ran.out and "\x1b" not in ran.out + ran.err
    assert "notes\\x1b[2J: of no known kind" in ran.err and "ibnetdiscover" in ran.err
    for wrong, cause in (
        (notes, "no known kind"),
        (tmp_path / "gone", "No such file"),
        (LAB / "rping_v4.pcap", "before"),
    ):
        ran = cli("analyze", "--with", wrong)
        assert (ran.status, ran.out) == (2, "") and cause in ran.err


def test_a_damaged_log_keeps_what_was_read_and_gives_no_all_clear(report):
    filler = "".join(f"step {number}\n" for number in range(3000))
    assert report({"log": gzip.compress((failed(1, 2) + filler).encode())[:-400]})["verdict"].startswith("Error")
    assert report({"log": gzip.compress((start(1) + filler).encode())[:-400]})["verdict"].startswith("Cannot tell")
    assert report({"log": start(1)})["verdict"].startswith("No fault found")
    assert report({"hosts": "192.0.2.1 alpha\n"})["verdict"].startswith("Cannot tell")


def test_the_python_interface(cli):
    assert rdmascope.analyze_evidence(SLURM).to_dict() == cli("analyze", "--json", "--with", SLURM).json
    report = rdmascope.open(LAB / "write_loss.a.pcap").analyze(evidence=[CAPTURES / "logs/hosts"])
    assert [owner.host for owner in report.connections[0].owners] == ["alpha", "beta"]


def test_a_page_needs_no_capture_and_replaces_no_log(cli, tmp_path):
    (log := tmp_path / "log").write_text(
        "[999.000000] mlx5_core 0000:3b:00.0: Port module event[error]: module 0, <b>hot\n"
    )
    assert cli("analyze", "--with", tmp_path, "--html", log, "--force").status == 2
    assert cli("analyze", "--with", log, "--html", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;hot" in page and "<b>hot" not in page

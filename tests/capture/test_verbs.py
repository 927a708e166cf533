"""The verbs sniffer, against a stand-in library and the real header."""

import ctypes
import errno
import signal
import subprocess
import time
from pathlib import Path

import pytest

import packets as p
import support
from capture import rigs
from rdmascope.capture import libibverbs

SET_UP = ["open_device", "alloc_pd", "reg_mr", "create_comp_channel", "create_cq", "create_qp", "create_flow"]
TEARDOWN = [
    "destroy_flow",
    "destroy_qp",
    "destroy_cq",
    "destroy_comp_channel",
    "dereg_mr",
    "dealloc_pd",
    "close_device",
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not Path("/usr/include/infiniband/verbs.h").exists():
        support.missing("libibverbs-dev")
    return rigs.build_verbs(tmp_path_factory.mktemp("verbs"))


@pytest.fixture
def adapter(library, saved, tmp_path):
    """Runs a command until the stand-in has sent everything. Gives its standard error and the stand-in's log."""

    def run(frames, *args, status=0, **settings):
        (log := tmp_path / "log").write_text("")
        settings |= {"pcap": saved(frames), "log": log}
        environment = library | {f"STANDIN_{name.upper()}": str(value) for name, value in settings.items()}
        with rigs.capturing([*support.COMMAND, *args], "", env=environment, cwd=tmp_path) as process:
            rigs.wait_until(lambda: "idle" in log.read_text() or process.poll() is not None)
            return rigs.finish(process, None if status else signal.SIGTERM, status), log.read_text().split()

    return run


def test_every_offset_and_constant_is_the_headers(library, tmp_path):
    ours = {name: value for name, value in vars(libibverbs).items() if name.startswith("IBV_")}
    for name, kind in vars(libibverbs).items():
        if not name.startswith(("ibv_", "verbs_")):
            continue
        # verbs_context is declared from its end, and ibv_port_attr with room to grow.
        start = f"(sizeof(struct {name}) - {ctypes.sizeof(kind)})" if name == "verbs_context" else "0"
        ours[f"sizeof(struct {name}) {'<=' if name == 'ibv_port_attr' else '=='} {start} + {ctypes.sizeof(kind)}"] = 1
        for member in (member for member, _ in kind._fields_ if not member.startswith("_")):
            ours[f"offsetof(struct {name}, {member}) - {start}"] = getattr(kind, member).offset
            ours[f"sizeof(((struct {name} *)0)->{member})"] = getattr(kind, member).size
    prints = "".join(f'printf("%ld\\n", (long)({expression}));\n' for expression in ours)
    (source := tmp_path / "probe.c").write_text(
        f"#include <stdio.h>\n#include <infiniband/verbs.h>\nint main(void) {{\n{prints}}}\n"
    )
    theirs = subprocess.check_output([rigs.compile_c(source, tmp_path / "probe")]).split()
    assert len(ours) > 100
    assert ours == dict(zip(ours, map(int, theirs), strict=True))


def test_the_real_library_has_every_call(library):
    assert libibverbs.load().ibv_create_qp.restype is ctypes.c_void_p


def test_packets_survive_many_turns_of_the_ring(adapter, traffic, stored, tmp_path):
    said, log = adapter(traffic, "capture", "-i", "standin0:2", "-B", "110K", "-w", "out.pcap")
    assert stored(tmp_path / "out.pcap") == traffic
    assert "dropped: unknown" in said
    assert "warning" not in said
    assert log == [*SET_UP, "idle", *TEARDOWN]


def test_a_backlog_of_several_batches_keeps_its_order(adapter, traffic, stored, tmp_path):
    said, _ = adapter(traffic, "capture", "-i", "standin0", "-s", "64", "-w", "out.pcap", total=9000, burst=4500)
    assert stored(tmp_path / "out.pcap") == [frame[:64] for frame in traffic] * 30
    assert "warning" not in said


def test_each_time_that_the_ring_runs_empty_is_counted(adapter, traffic, stored, tmp_path):
    said, _ = adapter(traffic, "ibdump", "-b", "6", burst=100)
    assert stored(tmp_path / "sniffer.pcap") == traffic[:64] + traffic[100:164] + traffic[200:264]
    assert "ran empty 3 times" in said


def test_a_failed_receive_is_posted_again(adapter, traffic, stored, tmp_path):
    said, _ = adapter(traffic, "ibdump", "-b", "0", burst=1, fail_at=5)
    assert stored(tmp_path / "sniffer.pcap") == traffic[:4] + traffic[5:]
    assert "1 receive failed" in said


def test_a_broken_queue_pair_is_restarted(adapter, traffic, stored, tmp_path):
    said, _ = adapter(traffic, "ibdump", burst=10, break_at=15)
    assert stored(tmp_path / "sniffer.pcap") == traffic[:14] + traffic[20:]
    assert "restarted 1 time" in said
    assert "ran empty" not in said


def test_jumbo_slots_hold_what_others_cannot(adapter, stored, tmp_path):
    frames = [p.roce(p.bth(p.SEND_ONLY, 1, 1, payload=bytes(12_000)))]
    adapter(frames, "ibdump", "-j")
    assert stored(tmp_path / "sniffer.pcap") == frames


def test_infiniband_is_written_so_that_wireshark_reads_it(adapter, tmp_path):
    frames = [p.infiniband(p.bth(p.SEND_ONLY, 5, psn, payload=bytes(64)), slid=7) for psn in range(3)]
    adapter(frames, "ibdump", "-d", "standin0", "--ib-port=2", ib=1)
    rows = support.tshark_fields(tmp_path / "sniffer.pcap", ["infiniband.lrh.slid", "infiniband.bth.psn"])
    assert rows == [["7", "0"], ["7", "1"], ["7", "2"]]


@pytest.mark.parametrize(
    ("call", "code", "remedy"),
    [
        ("reg_mr", errno.ENOMEM, "ulimit -l"),
        ("create_qp", errno.EPERM, "setcap cap_net_raw"),
        ("create_qp", errno.EINVAL, "may not allow"),
        ("create_flow", errno.EINVAL, "log_num_mgm_entry_size"),
    ],
)
def test_a_refusal_gives_its_remedy_and_undoes_the_rest(adapter, traffic, call, code, remedy):
    said, log = adapter(traffic, "capture", "-i", "standin0", status=2, refuse=call, errno=code)
    made = SET_UP.index(call)
    assert remedy in said
    assert log == SET_UP[:made] + TEARDOWN[-made:]


def test_flow_calls_are_not_trusted_in_an_old_context(adapter, traffic):
    said, log = adapter(traffic, "capture", "-i", "standin0", status=2, old_abi=1)
    assert "offers no sniffer" in said
    assert "create_flow" not in log


def test_a_missing_port_is_named(adapter, traffic):
    assert "no port 3" in adapter(traffic, "capture", "-i", "standin0:3", status=2)[0]


def test_an_adapters_clock_stamps_each_packet(adapter, traffic, tmp_path):
    started_ns = time.time_ns()
    _, log = adapter(traffic, "capture", "-i", "standin0", "-B", "110K", "-w", "out.pcap", clock=5000, fail_at=20)
    records = p.read_pcap((tmp_path / "out.pcap").read_bytes())[1]
    assert [raw for _, raw, _ in records] == traffic[:19] + traffic[20:]
    assert [time_ns - records[0][0] for time_ns, _, _ in records] == [100 * n for n in range(300) if n != 19]
    assert started_ns < records[0][0] < time.time_ns()
    assert (log, (tmp_path / "out.pcap").stat().st_mode & 0o777) == ([*SET_UP, "idle", *TEARDOWN], 0o600)


@pytest.mark.parametrize("burst", [4, 30])
def test_out_of_buffer_counts_the_drops(adapter, traffic, stored, tmp_path, library, monkeypatch, burst):
    (counter := tmp_path / "class/infiniband/standin0/ports/1/hw_counters/out_of_buffer").parent.mkdir(parents=True)
    counter.write_text("1000\n")
    monkeypatch.setitem(library, "SYSFS_PATH", str(tmp_path))
    said, _ = adapter(
        traffic, "capture", "-i", "standin0", "-B", "110K", "-w", "out.pcap", burst=burst, counter=counter
    )
    dropped = len(traffic) - len(stored(tmp_path / "out.pcap"))
    assert (f"dropped: {dropped}\n" in said, dropped > 0) == (True, burst == 30)

"""The commands that advice ends with."""

import subprocess

import pytest

import rdmascope
from rdmascope.present.report import COMMAND, advice_lines
from rdmascope.present.terminal import Terminal
from support import ROOT


def finding_of(name, code):
    findings = rdmascope.open(ROOT / "tests/captures" / name).analyze().findings
    return next(finding for finding in findings if finding.code == code)


@pytest.mark.parametrize(
    ("name", "code", "part"),
    [
        ("lab/write_loss.b.pcap", "packet-loss", "ethtool -S"),
        ("lab/write_tail_loss.a.pcap", "retransmit-timeout", "ethtool -S"),
        ("lab/retry_exceeded.a.pcap", "peer-silent", "rdma resource show qp lqpn 350"),
        ("lab/cm_reject.pcap", "cm-rejected", "rdma resource show cm_id"),
        ("lab/rnr_nak.pcap", "rnr-nak", "rdma statistic show"),
        ("lab/ucmatose_vlan51_pcp_cm_wrong.pcap", "priority-path-mismatch", "mlnx_qos -i"),
        # 4,096 bytes of payload with a RETH and immediate data make 4,160, of which IP and ICMP take 28.
        ("constructed/mtu_4096_on_1500.pcap", "mtu-blackhole", "ping -c 3 -M do -s 4132 "),
    ],
)
def test_advice_ends_with_a_command_that_a_shell_parses_and_no_report_breaks(name, code, part):
    advice = finding_of(name, code).advice
    command = advice.rpartition(": ")[2]
    assert COMMAND.fullmatch(command) and part in command
    subprocess.run(["bash", "-n", "-c", command], check=True)
    assert list(advice_lines(advice, Terminal()))[-1].endswith(command)


def test_loss_on_infiniband_is_looked_for_with_its_own_tools(tmp_path):
    def packet(source, destination, at, **fields):
        named = {name.replace("_", "."): value for name, value in fields.items()}
        return rdmascope.build_packet({"lrh.slid": source, "lrh.dlid": destination} | named, time_ns=10**9 + at * 5000)

    def send(at, psn):
        return packet(4, 9, at, bth_opcode="RC_SEND_ONLY", bth_destqp=17, bth_psn=psn)

    def answer(at, psn, syndrome):
        return packet(9, 4, at, bth_opcode="RC_ACKNOWLEDGE", bth_destqp=18, bth_psn=psn, aeth_syndrome=syndrome)

    packets = [send(0, 1), answer(1, 1, 31), send(2, 3), answer(3, 2, 0x60), send(4, 2), send(5, 3), answer(6, 3, 31)]
    rdmascope.write(tmp_path / "loss.pcap", packets)
    advice = finding_of(tmp_path / "loss.pcap", "packet-loss").advice
    assert advice.endswith(": ibtracert 4 9; ibqueryerrors") and "PFC" not in advice


def test_nobody_is_blamed_when_both_hosts_send_cm_in_the_wrong_priority():
    assert finding_of("lab/ucmatose_vlan51_pcp_cm_wrong.pcap", "priority-cm-mismatch").culprit is None


def test_the_only_host_whose_cm_packets_differ_is_blamed():
    assert finding_of("lab/udaddy_vlan51_tos.pcap", "priority-cm-mismatch").culprit == "198.51.100.2"

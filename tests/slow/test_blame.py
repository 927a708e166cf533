"""Who is to blame, who suffers, and what congestion and pauses cost."""

import pytest

import packets as p
from paced import US, Sender, report_of, timed_frames
from support import LAB

SLOT_NS = (1024 + 58 + 24) * 8 / 100


def meeting(hosts, *, load=1.0, ecn=3, lossy=False, receiver=p.B):
    """Senders that take turns at one receiver's port of 100G."""
    senders = [Sender(source=f"198.51.100.{at + 1}", destination=receiver, qp=100 + 2 * at) for at in range(hosts)]
    for at, sender in enumerate(senders):

        def between(sender=sender):
            sender.wait("congestion", (hosts / load - 1) * SLOT_NS)

        sender.wait("link", at * SLOT_NS / load)
        for message in range(4):
            if lossy and message == 2:
                sender.write(64, between)
                del sender.frames[-64]
                sender.ack(syndrome=p.NAK, back=64)
                sender.psn -= 64
                between()
            sender.write(64, between, ecn=ecn)
            sender.ack()
            if ecn == 3:
                sender.cnp()
            between()
    return senders


def by_code(report, code):
    return [finding for finding in report["findings"] if finding["code"] == code]


def faults(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


@pytest.mark.parametrize("options", [{}, {"lossy": True}, {"lossy": True, "ecn": 2}])
def test_an_incast_is_one_cause_that_blames_the_receiver(options):
    senders = meeting(8, **options)
    report = report_of(timed_frames(*senders))
    (cause,) = (finding for finding in faults(report) if not finding["caused_by"])
    assert (cause["code"], cause["count"]) == ("incast", 8)
    assert sorted(cause["victims"]) == [sender.hosts[0] for sender in senders]
    assert {finding["culprit"] for finding in faults(report)} == {p.B}
    assert len(by_code(report, "packet-loss")) == 8 * ("lossy" in options)
    assert report["verdict"] == f"Warning: incast at {p.B}."


def test_a_full_port_that_harms_no_packet_is_a_note():
    assert by_code(report_of(timed_frames(*meeting(4, ecn=2))), "incast")[0]["severity"] == "note"


@pytest.mark.parametrize("senders", [meeting(2), meeting(8, load=0.6), meeting(8, load=0.6, lossy=True, ecn=2)])
def test_no_incast_without_many_senders_and_a_full_port(senders):
    report = report_of(timed_frames(*senders), link_speed=100 * 10**9)
    assert faults(report)
    assert not any("incast" in finding["code"] + finding["advice"] for finding in report["findings"])
    assert not any(finding["culprit"] for finding in report["findings"])


def notified(slowed_by):
    sender = Sender()
    sender.write(32)
    for _ in range(10):
        sender.ack(5 * US)
        sender.cnp()
        sender.write(32, lambda: sender.wait("congestion", slowed_by * SLOT_NS))
    return sender


def test_cnps_are_a_warning_only_when_they_cost_throughput():
    assert by_code(report_of(timed_frames(notified(0))), "ecn-congestion")[0]["severity"] == "note"
    (found,) = faults(report_of(timed_frames(sender := notified(3))))
    assert (found["code"], found["culprit"], found["victims"]) == ("ecn-congestion", None, [p.A])
    assert found["details"]["time_lost_ns"] == pytest.approx(sender.spent["congestion"], rel=0.02)


@pytest.mark.parametrize("gbps", [25, 100, 400])
def test_pauses_are_timed_at_the_speed_that_the_traffic_shows(gbps):
    sender = Sender(gbps)
    for _ in range(5):
        sender.write(32)
        sender.pause(40 * US)
    sender.write(32)
    report = report_of(frames := timed_frames(sender))
    (found,) = by_code(report, "pfc-pause")
    assert found["details"]["paused_ns"] == pytest.approx(200 * US, rel=0.001)
    assert (found["severity"], found["culprit"], found["victims"]) == ("warning", None, [p.A])
    assert found["time_ns"] == p.START_NS + frames[32][0]
    assert f"{gbps}G, is inferred" in found["summary"]
    hosts = {host["address"]: host for host in report["hosts"]}
    assert hosts[p.A]["sent"]["paused_ns"] == pytest.approx(200 * US, rel=0.01)


def test_one_short_pause_is_a_note():
    sender = Sender()
    sender.write(2000)
    sender.pause(US)
    sender.write(2000)
    assert by_code(report_of(timed_frames(sender)), "pfc-pause")[0]["severity"] == "note"


def test_hosts_count_what_they_sent_and_received():
    hosts = report_of(timed_frames(*meeting(4, lossy=True)))["hosts"]
    assert hosts[0]["address"] == p.B
    received, sent = hosts[0]["received"], hosts[0]["sent"]
    assert (received["payload_bytes"], received["losses"], received["ce_marks"]) == (16 * 64 * 1024, 4, 16 * 64)
    assert (sent["payload_bytes"], sent["cnps"]) == (0, 16)
    assert [host["sent"]["losses"] for host in hosts[1:]] == [1] * 4


@pytest.mark.parametrize("name", ["write_4qp_loss.a", "cm_reject", "rnr_nak", "ib_opensm_link_down", "write_bad_rkey"])
def test_a_finding_has_the_time_of_its_first_frame(cli, name):
    found = [one for one in cli("analyze", LAB / f"{name}.pcap", "--json").json["findings"] if one["frames"]]
    assert found
    for finding in found:
        first = f"frame.number == {finding['frames'][0]}"
        (stamp,) = cli("dump", LAB / f"{name}.pcap", "-Y", first, "-e", "frame.time_epoch").lines
        assert finding["time_ns"] == int(stamp.replace(".", ""))


@pytest.mark.parametrize(
    ("name", "culprit"),
    [
        ("rnr_nak", p.B),
        ("rnr_retry_exceeded", p.B),
        ("cm_reject", p.B),
        ("write_loss.a", None),
        ("write_narrow_link.a", None),
    ],
)
def test_the_host_at_which_the_lab_injected_a_fault_is_blamed_and_no_host_for_the_network(cli, name, culprit):
    found = faults(cli("analyze", LAB / f"{name}.pcap", "--json").json)
    assert {finding["culprit"] for finding in found} == {culprit}
    assert all(p.A in finding["victims"] and culprit not in finding["victims"] for finding in found)

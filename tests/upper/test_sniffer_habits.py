"""Replies that are stored before their calls, servers that hang up, and calls that are meant to wait."""

import pytest

from analysed import codes, faults, finding, report_of
from upper import traffic as t

ASYNC_EVENT_REQUEST, IDENTIFY, READ = 0x0C, 0x06, 0x02


def calls(cli, path, *options):
    return cli("calls", path, "--json", *options).json["calls"]


def store_late(wire, at, by):
    """The packets keep their slots' times."""
    frames = [raw for _, raw in wire.packets]
    frames.insert(at + by, frames.pop(at))
    wire.packets = [(time_ns, raw) for (time_ns, _), raw in zip(wire.packets, frames, strict=True)]


@pytest.mark.parametrize("protocol", ["nvme", "nfs"])
def test_a_reply_that_is_stored_before_its_call(cli, tmp_path, protocol):
    wire = t.Wire()
    link = t.nvme_link(wire) if protocol == "nvme" else t.Link(wire)
    if protocol == "nfs":
        link.connect(t.tcp_port(20049))
    for xid in range(4):
        start = len(wire.packets)
        link.client.send(t.nvme_command(READ, 7) if protocol == "nvme" else t.rpc_transport(xid) + t.rpc_call(xid, 0))
        link.server.send(t.nvme_completion(7) if protocol == "nvme" else t.rpc_transport(xid) + t.rpc_reply(xid))
        if xid % 2:
            store_late(wire, start, 2)
    listed = calls(cli, wire.save(tmp_path))
    assert [call["response_frame"] - call["request_frame"] for call in listed] == [2, -1, 2, -1]
    assert {call["status"] for call in listed} == {"success"}


def test_the_reply_to_a_call_from_before_the_capture_is_not_the_next_calls(cli, tmp_path):
    link = t.nvme_link(wire := t.Wire())
    for _ in range(3):
        link.client.send(t.nvme_command(READ, 7))
        link.server.send(t.nvme_completion(7))
    done = cli("calls", wire.save(tmp_path, without=(4, 5)), "--json").json
    assert [call["response_frame"] - call["request_frame"] for call in done["calls"]] == [2, 2]
    assert done["unmatched_replies"] == 1


@pytest.mark.parametrize(("by_client", "expected"), [(False, {"call-unanswered": 1}), (True, {})])
def test_a_server_that_hangs_up_with_a_command_open(tmp_path, by_client, expected):
    link = t.nvme_link(wire := t.Wire(), queue=0)
    link.client.send(t.nvme_command(IDENTIFY, 1))
    link.disconnect(by_client)
    assert faults(report_of(wire.save(tmp_path))) == expected


def test_a_request_for_events_has_not_failed(cli, tmp_path):
    link = t.nvme_link(wire := t.Wire(), queue=0)
    for cid in (1, 2):
        link.client.send(t.nvme_command(ASYNC_EVENT_REQUEST, cid))
    link.server.send(t.nvme_completion(1, 0x008))
    path = wire.save(tmp_path)
    assert (len(calls(cli, path)), calls(cli, path, "--failed"), "call-failed" in codes(report_of(path))) == (
        2,
        [],
        False,
    )


def test_a_slow_call_is_not_held_against_itself(tmp_path):
    link = t.nvme_link(wire := t.Wire(step_ns=750_000_000))
    link.client.send(t.nvme_command(READ, 7))
    link.server.send(t.nvme_completion(7))
    assert "took 1.5 s. " in finding(report_of(wire.save(tmp_path)), "call-slow").summary


def test_one_command_is_enough_between_hosts_that_speak_nvme(cli, tmp_path):
    wire = t.Wire()
    for number, commands in ((1, 4), (2, 1)):
        link = t.Link(wire, number)
        for cid in range(commands):
            link.client.send(t.nvme_command(READ, cid))
            link.server.send(t.nvme_completion(cid))
    assert [call["state"] for call in calls(cli, wire.save(tmp_path))] == ["answered"] * 5

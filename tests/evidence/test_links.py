import struct

import mad_packets as m
from support import LAB


def ibnetdiscover(rates):
    """A switch, and a host on each port that has a rate."""
    rows = (
        f'[{port}]\t"H-{port:016x}"[1]({port + 64:x}) \t\t# "n{port} mlx5_0" lid {port + 10} {rate}\n'
        for port, rate in rates.items()
    )
    return 'Switch\t8 "S-0000000000200000"\t\t# "leaf1" base port 0 lid 2 lmc 0\n' + "".join(rows)


def iblinkinfo(state, remark=""):
    far = '3    7[  ] "leaf2"' if "Active" in state else '[  ] ""'
    return (
        "Switch: 0x0000000000200000 leaf1:\n"
        f"           2    7[  ] ==( {state})==>       {far} ( {remark})\n"
        '           2    8[  ] ==(                Down/ Polling)==>             [  ] "" ( )\n'
    )


def ports(findings):
    return [(it["code"], [(end["lid"], end["port"]) for end in it["details"]["ends"]]) for it in findings]


def test_a_link_below_its_peers(report, faults):
    rates = dict.fromkeys(range(1, 5), "4xHDR")
    assert report({"net": ibnetdiscover(rates)})["findings"] == []
    assert ports(faults({"net": ibnetdiscover(rates | {5: "1xHDR"})})) == [("link-changed", [(2, 5), (15, 1)])]
    assert faults({"net": ibnetdiscover(rates | {5: "4xEDR"})}) == []  # it may be an older adapter


def test_a_link_that_a_later_listing_lacks_or_has_slower(faults):
    before = ibnetdiscover({1: "4xHDR", 2: "4xHDR"})
    for after, words in (({1: "4xHDR"}, "went down"), ({1: "4xHDR", 2: "2xHDR"}, "could run at 4x HDR")):
        found = faults({"1": before, "2": ibnetdiscover(after)})
        assert ports(found) == [("link-changed", [(2, 2), (12, 1)])] and words in found[0]["summary"]


def test_iblinkinfo(faults):
    up, expected = "4X      25.78125 Gbps Active/  LinkUp", [("link-changed", [(2, 7), (3, 7)])]
    assert faults({"1": iblinkinfo(up)}) == []  # port 8 may be empty
    assert ports(faults({"1": iblinkinfo(up, "Could be 53.125 Gbps")})) == expected
    assert ports(faults({"1": iblinkinfo(up), "2": iblinkinfo("               Down/ Polling")})) == expected


def test_a_sweep_shows_both_ends_of_the_link_that_went_down(cli):
    found = cli("analyze", LAB / "ib_opensm_sweep.pcap", LAB / "ib_opensm_link_down.pcap", "--json").json["findings"]
    assert ports(it for it in found if it["code"] == "link-changed") == [("link-changed", [(2, 8), (3, 8)])]


def polls(*receive_errors):
    for tid, errors in enumerate(receive_errors, 1):
        body = bytes(40) + struct.pack(">xB6xH", 7, errors).ljust(44, b"\0")
        for delay, method in ((0, m.GET), (m.US, m.GET | m.RESPONSE)):
            yield tid * m.SECOND + delay, m.routed(m.PERF, method, m.PORT_COUNTERS, body, tid=tid, target=2)


def test_captured_port_counters(cli, tmp_path, faults):
    assert m.findings(cli, m.write(tmp_path, list(polls(40, 40)))) == {}
    assert m.findings(cli, m.write(tmp_path, list(polls(40)))) == {}
    (finding,) = faults({"net": ibnetdiscover({7: "4xHDR"})}, m.write(tmp_path, list(polls(40, 45, 52))))
    assert (finding["code"], finding["count"], finding["culprit"], finding["frames"]) == (
        "port-errors",
        12,
        "2",
        [2, 6],
    )
    assert "leaf1 (LID 2) port 7" in finding["summary"] and "n7 mlx5_0" in finding["advice"]

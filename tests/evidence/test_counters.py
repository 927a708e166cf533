import json
import random

import pytest

from support import LAB

LOSS = LAB / "write_loss.a.pcap"  # the relay dropped two requests of 192.0.2.1, and each drew a NAK
GIDS = "mlx5_0\t1\t3\t0000:0000:0000:0000:0000:ffff:c000:02{:02x}\t192.0.2.x\tv2\teth2\n"


def sysfs(folder="hw_counters", **values):
    return "".join(f"/sys/class/infiniband/mlx5_0/ports/1/{folder}/{name}:{value}\n" for name, value in values.items())


def statistic(**values):
    return f"link mlx5_0/1 {' '.join(f'{name} {value}' for name, value in values.items())}\n"


def as_json(**values):
    return json.dumps([{"ifname": "mlx5_0", "port": 1} | values], indent=1, sort_keys=True)


def ethtool(**values):
    return "NIC statistics:\n" + "".join(f"     {name}: {value}\n" for name, value in values.items())


def perfquery(**values):
    rows = (f"{name + ':':.<33}{value}\n" for name, value in values.items())
    return "# Port counters: Lid 2 port 7 (CapMask: 0x1300)\nPortSelect:......................7\n" + "".join(rows)


def moved(report):
    return sorted((it["host"] or "", it["name"], it["change"]) for it in report["counters"])


@pytest.mark.parametrize("tool", [sysfs, statistic, as_json])
def test_only_a_change_counts(report, tool):
    before, after = tool(packet_seq_err=5, out_of_buffer=900), tool(packet_seq_err=8, out_of_buffer=900)
    found = report({"one": before, "two": after})
    assert moved(found) == [("", "packet_seq_err", 3)]
    assert [(it["code"], it["severity"], it["count"]) for it in found["findings"]] == [("packet-loss", "warning", 3)]
    assert report({"one": after, "two": after})["verdict"].startswith("No fault found")
    assert report({"one": after})["verdict"].startswith("Cannot tell")
    assert moved(report({"both": f"{before}\n{after}"})) == moved(found)


def test_hosts_and_times_are_told_apart_in_any_order(report):
    files = {
        f"{host}.{when}/{tool.__name__}": tool(packet_seq_err=value)
        for host, values in {"a": (10, 12), "b": (500, 507)}.items()
        for when, value in zip(("before", "after"), values, strict=True)
        for tool in (sysfs, statistic, as_json)
    }
    rng = random.Random(2)
    for paths in (["."], *(rng.sample(list(files), len(files)) for _ in range(8))):
        assert moved(report(files, paths=paths)) == [("a", "packet_seq_err", 2), ("b", "packet_seq_err", 7)]


def test_pdsh_names_the_hosts(report):
    def run(**hosts):
        return "".join(
            f"{host}: {row}\n" for host, it in hosts.items() for row in ethtool(rx_crc_errors_phy=it).splitlines()
        )

    found = report({"1": run(n1=5, n2=900), "2": run(n2=900, n1=55)})
    assert moved(found) == [("n1", "rx_crc_errors_phy", 50)] and found["findings"][0]["culprit"] == "n1"


def test_files_that_may_be_of_several_hosts_are_not_compared(report):
    found = report({f"{at}/{host}": ethtool(rx_crc_errors_phy=it) for at in "12" for host, it in (("x", 1), ("y", 99))})
    assert found["verdict"].startswith("Cannot tell") and not found["counters"]


def test_resets_and_wraps(report):
    found = report({"1": perfquery(PortRcvErrors=900), "2": perfquery(PortRcvErrors=30)})
    assert [(it["change"], it["reset"]) for it in found["counters"]] == [(30, True)]
    assert found["findings"][0]["confidence"] == "likely" and "at least 30" in found["findings"][0]["summary"]
    assert report({"1": perfquery(PortRcvErrors=900), "2": perfquery(PortRcvErrors=0)})["findings"] == []
    assert moved(report({"1": sysfs(out_of_buffer=2**32 - 2), "2": sysfs(out_of_buffer=3)})) == [
        ("", "out_of_buffer", 5)
    ]


@pytest.mark.parametrize("text", [perfquery(LinkDownedCounter=255), sysfs("counters", symbol_error=65535)])
def test_a_saturated_counter_tells_nothing(report, text):
    found = report({"1": text, "2": text})
    assert found["verdict"].startswith("Cannot tell") and "perfquery -R" in found["findings"][0]["advice"]


@pytest.mark.parametrize(
    ("tool", "name", "rise", "expected"),
    [
        (perfquery, "SymbolErrorCounter", 2, [("port-errors", "note", "2")]),
        (perfquery, "SymbolErrorCounter", 200, [("port-errors", "warning", "2")]),
        (perfquery, "PortRcvRemotePhysicalErrors", 9, [("port-errors", "warning", None)]),
        (perfquery, "PortXmitWait", 10**6, []),
        (ethtool, "rx_corrected_bits_phy", 10**6, []),
        (ethtool, "rx_out_of_buffer", 50, []),
        (ethtool, "rx_prio3_pause", 50, [("pfc-pause", "note", None)]),
        (ethtool, "link_down_events_phy", 1, [("link-changed", "warning", None)]),
        (sysfs, "np_cnp_sent", 50, [("ecn-congestion", "note", None)]),
        (sysfs, "req_transport_retries_exceeded", 1, [("peer-silent", "error", None)]),
    ],
)
def test_what_a_rise_means(report, tool, name, rise, expected):
    found = report({"1": tool(**{name: 1}), "2": tool(**{name: 1 + rise})})["findings"]
    assert [(it["code"], it["severity"], it["culprit"]) for it in found] == expected


def test_ibqueryerrors_leaves_out_what_is_zero(faults):
    summary = "## Summary: 6 nodes checked, 0 bad nodes found\n"
    rows = "".join(f"   GUID 0x200000 port {port}: [PortRcvErrors == 2600 (2.539K)]\n" for port in ("ALL", 7))
    errors = f'Errors for 0x200000 "leaf1"\n{rows}{summary}'
    (finding,) = faults({"1": summary, "2": errors})
    assert (finding["count"], finding["details"]["node"], finding["details"]["port"]) == (2600, "leaf1", 7)
    assert faults({"1": errors, "2": errors}) == []


@pytest.mark.parametrize(
    ("rise", "words"),
    [(2, "shows both"), (9, "shows only 2"), (1, "fewer than the 2"), (0, "counted no sequence NAK")],
)
def test_counters_confirm_or_contradict_the_capture(faults, rise, words):
    files = {
        "before": GIDS.format(1) + sysfs(packet_seq_err=4),
        "after": GIDS.format(1) + sysfs(packet_seq_err=4 + rise),
    }
    (finding,) = faults(files, LOSS)
    assert finding["code"] == "packet-loss" and words in finding["summary"] and len(finding["evidence"]) == 2


def test_the_counters_of_another_host_make_their_own_finding(faults):
    found = faults({"before": GIDS.format(9) + sysfs(packet_seq_err=4), "after": sysfs(packet_seq_err=6)}, LOSS)
    assert sorted((bool(it["frames"]), "shows none" in it["summary"]) for it in found) == [(False, True), (True, False)]


def test_a_qp_is_found_by_both_qpns(cli, report):
    one, other = (end["qpn"] for end in cli("analyze", LOSS, "--json").json["connections"][0]["ends"])
    for peer, process in ((other, "my app pid 88"), (other + 1, None)):
        listing = f"link mlx5_0/1 lqpn {one} rqpn {peer} type RC state RTS pid 88 comm my app\n"
        assert [end["process"] for end in report({"qp": listing}, LOSS)["connections"][0]["ends"]] == [process, None]

"""Tenants with the same addresses, whose VLANs and tunnels change between the taps."""

import pytest

import packets as p
from three_taps import ThreeTaps, lost, padded


def untagged(raw):
    return raw


def vlan(number):
    return lambda raw: raw[:12] + b"\x81\0" + number.to_bytes(2) + raw[12:]


def vni(number):
    header = b"\x08\0\0\0" + number.to_bytes(3) + b"\0"
    return lambda raw: p.ethernet(0x0800, p.ip(17, p.udp(header + raw, 5, 4789), "10.0.0.1", "10.0.0.2"))


def mixed(*parts):
    """Each part is what a tap saw of one tenant, and how that is wrapped there."""
    return p.pcap(sorted((time, wrap(raw)) for seen, wrap in parts for time, raw in padded(seen)))


def tenant(seed, loss=0.0, *, first_psn=None, qpns=None):
    network = ThreeTaps(seed, loss, queue_pairs=1, kinds=("write",))
    (qp,) = network.queue_pairs
    qp.first_psn, qp.qpns = 50_000 * seed if first_psn is None else first_psn, qpns or qp.qpns
    return network.run()


def outer_losses(*networks):
    """As the first and the last tap see them."""
    ends = {"ab": "ac", "bc": "ac", "ba": "ca", "cb": "ca"}
    return sorted((*ends[before + after], qpn, psn) for one in networks for before, after, qpn, psn in one.dropped)


@pytest.mark.parametrize("later", [(vlan(10), vlan(20)), (vlan(20), vlan(10)), (vni(5001), vni(5002))])
def test_a_loss_belongs_to_its_tenant_whatever_the_scopes_become(correlate, later):
    sick, well = tenant(1, 0.02), tenant(2)
    a = mixed((sick.seen["a"], vlan(10)), (well.seen["a"], vlan(20)))
    found = correlate(a=a, c=mixed((sick.seen["c"], later[0]), (well.seen["c"], later[1])))
    assert lost(found) == outer_losses(sick) != []
    assert {one["scope"] for one in found["lost"] if one["seen_in"] == "a"} == {"vlan 10"}
    onward = {one["scope"]: (one["lost"] > 0, one["matched"]) for one in found["segments"] if one["upstream"] == "a"}
    arrived = [sum(packet.forward for _, packet in one.seen["c"]) for one in (sick, well)]
    assert onward == {"vlan 10": (True, arrived[0]), "vlan 20": (False, arrived[1])}


def test_the_text_names_the_tenant(cli, tmp_path):
    sick, well = tenant(1, 0.02), tenant(2)
    for tap in "ac":
        (tmp_path / tap).write_bytes(mixed((sick.seen[tap], vlan(10)), (well.seen[tap], vlan(20))))
    text = cli("correlate", tmp_path / "a", tmp_path / "c").out
    assert (text.count("(vlan 20)"), text.count("(vlan 10)") > 2) == (2, True)


def test_a_tenant_that_takes_another_path_is_not_lost(correlate):
    here, elsewhere = tenant(1), tenant(2)
    a = mixed((here.seen["a"], vlan(10)), (elsewhere.seen["a"], vlan(20)))
    found = correlate(a=a, c=mixed((here.seen["c"], vlan(20))))
    assert (found["lost"], [tap["missed"] for tap in found["taps"]]) == ([], [0, 0])
    assert [(one["file"], one["scope"]) for one in found["unshared"]] == [("a", "vlan 20")] * 2


def test_tenants_may_pass_the_taps_in_opposite_directions(correlate):
    east, west = tenant(1, 0.02), tenant(2, 0.02)
    a = mixed((east.seen["a"], vlan(10)), (west.seen["c"], vlan(20)))
    found = correlate(a=a, c=mixed((east.seen["c"], vni(1)), (west.seen["a"], vni(2))))
    turned = [(after, before, *rest) for before, after, *rest in outer_losses(west)]
    assert lost(found) == sorted(outer_losses(east) + turned)


def test_one_tenants_nak_proves_nothing_about_another(correlate):
    sick, well = tenant(1, 0.02, first_psn=0), tenant(2, first_psn=0, qpns=(7, 8))
    naked = {psn for *_, qpn, psn in sick.dropped if qpn == sick.queue_pairs[0].qpns[True]}
    gappy = [(time, packet) for time, packet in well.seen["c"] if not (packet.forward and packet.psn in naked)]
    a = mixed((sick.seen["a"], vlan(10)), (well.seen["a"], vlan(20)))
    found = correlate(a=a, c=mixed((sick.seen["c"], vlan(10)), (gappy, vlan(20))))
    assert {one["scope"] for one in found["lost"]} == {"vlan 10"}
    assert found["taps"][1]["missed"] == len(well.seen["c"]) - len(gappy) > 0


def test_tenants_stay_together_where_a_tap_cannot_tell_them_apart(correlate):
    sick, well = tenant(1, 0.02), tenant(2)
    a = mixed((sick.seen["a"], vlan(10)), (well.seen["a"], vlan(20)))
    found = correlate(a=a, c=mixed((sick.seen["c"], untagged), (well.seen["c"], untagged)))
    assert lost(found) == outer_losses(sick)
    assert ([one["scope"] for one in found["segments"]], found["unshared"]) == ([None, None], [])


def test_answers_in_another_vlan_still_clear_what_a_capture_missed(correlate):
    def parts(tap, network, first_vlan, missed=()):
        seen = [row for at, row in enumerate(network.seen[tap]) if not (row[1].forward and at in missed)]
        return [([row for row in seen if row[1].forward == way], vlan(first_vlan + way)) for way in (True, False)]

    one, other = tenant(1), tenant(2)
    a = mixed(*parts("a", one, 10), *parts("a", other, 20))
    found = correlate(a=a, c=mixed(*parts("c", one, 10, range(20, 30)), *parts("c", other, 20)))
    assert (found["lost"], found["totals"]["undecided"], found["taps"][1]["missed"] > 0) == ([], 0, True)


def test_cnps_and_doubled_packets_do_not_upset_tenants(correlate):
    sick, well = tenant(1, 0.02), tenant(2)
    cnp = p.roce(p.bth(p.CNP, 100, 0, bytes(16), becn=True), p.B, p.A, vlan=20)

    def capture(tap, copies, delay):
        rows = [(t, vlan(10 * n)(raw)) for n, one in enumerate((sick, well), 1) for t, raw in padded(one.seen[tap])]
        rows += [(10**6 * step + delay, cnp) for step in range(1, 9)]
        return p.pcap(sorted((time + late, raw) for time, raw in rows for late in range(copies)))

    found = correlate(a=capture("a", 1, 5000), c=capture("c", 2, 0))
    assert (lost(found), found["totals"]["duplicated"]) == (outer_losses(sick), 0)

"""The report as a reader meets it. Every page must load with no message on the console, and no request."""

import json
import re
import shlex
from itertools import pairwise

import pytest

import known_pages as known
import mad_packets as m
import marked
import packets as p
from chromium import chromium
from support import LAB, tool, tshark_fields

MARKUP = "</script><img src=x onerror=alert(1)>&amp;{{7*7}}"
BROKEN_LINKS = """[...document.querySelectorAll('a')].map(a => a.getAttribute('href'))
    .filter(id => document.querySelectorAll(id).length != 1)"""


@pytest.fixture(scope="module")
def browser():
    with chromium(tool("chromium")) as started:
        yield started


@pytest.fixture
def opened(browser, cli, tmp_path):
    page, out, noise = browser.new_page(offline=True), tmp_path / "report.html", []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: noise.append(str(message)))
    page.on("request", lambda request: request.url == out.as_uri() or noise.append(request.url))

    def open_report(*arguments):
        ran = cli("analyze", *arguments, "--html", out)
        page.goto(out.as_uri())
        assert " ".join(ran.out.split()).startswith(page.inner_text("h1"))
        assert page.evaluate(BROKEN_LINKS) == []
        return page

    yield open_report
    page.close()
    assert noise == []


@pytest.mark.parametrize(
    ("name", "selector", "text"),
    [
        ("rnr_nak", "#sequences .key", "RNR NAK"),
        ("write_bad_rkey", "#sequences .key", "Fatal NAK"),
        ("cm_reject", ".ladder", "REJ"),
        ("cm_req_timeout", ".ladder", "No answer"),
        ("ucmatose_vlan51_pcp_cm_wrong", ".ladder", "REQ PCP 0, DSCP 26 priority differs"),
        ("ib_opensm_sweep", "#management", "NodeInfo"),
        ("nvme_of", "#calls", "nvme"),
    ],
)
def test_each_subject_has_its_section(opened, name, selector, text):
    assert text in opened(LAB / f"{name}.pcap").inner_text(selector)


def test_links_sorting_zoom_and_the_evidence_command_work(opened, cli):
    capture = LAB / "write_4qp_loss.a.pcap"
    page = opened(capture)
    assert cli(*shlex.split(page.inner_text("#finding-packet-loss .command"))[1:]).lines
    page.click("#finding-packet-loss >> text=Sequence chart")
    chart = json.loads(page.text_content(":target script"))
    naks = [[str(chart["frames"][at])] for at, kind in enumerate(chart["kinds"]) if chart["names"][kind] == "nak"]
    assert naks == tshark_fields(capture, ["frame.number"], "-Y", "infiniband.aeth.syndrome.opcode == 3")

    for expected in ("4321", "1234"):
        page.click("#connections th:first-child button")
        assert "".join(page.locator("#connections td:first-child").all_inner_texts()) == expected

    spans = "[...document.querySelectorAll('#throughput .pane')].map(({plot: u}) => u.scales.x.max - u.scales.x.min)"
    whole, area = page.evaluate(spans), page.locator("#throughput .u-over").first
    area.hover(position={"x": 200, "y": 50})
    page.mouse.down()
    page.mouse.move(area.bounding_box()["x"] + 400, area.bounding_box()["y"] + 50, steps=3)
    page.mouse.up()
    rates, events = page.evaluate(spans)
    assert rates == events < whole[0] / 3
    area.dblclick()
    assert page.evaluate(spans) == whole
    page.click("#throughput >> text=Undo zoom")
    assert page.evaluate(spans) == [rates, events]

    close_up = page.locator("#sequences .panes > div").nth(1)
    span = "({plot: u}) => u.scales.x.max - u.scales.x.min"
    first = close_up.locator(".pane").evaluate(span)
    close_up.get_by_text("Zoom out").click()
    assert close_up.locator(".pane").evaluate(span) > 2 * first
    close_up.get_by_text("Undo zoom").click()
    assert close_up.locator(".pane").evaluate(span) == first


def tip_at(pane, time_ns, value=0):
    place = "({plot: u}, [x, y]) => ({x: u.valToPos(x, 'x'), y: Math.min(u.valToPos(y, 'y'), u.over.clientHeight - 2)})"
    pane.locator(".u-over").hover(position=pane.evaluate(place, [time_ns, value]))
    return pane.locator(".tip").inner_text()


def test_a_nak_under_its_retransmission_gives_its_own_frame(opened, tmp_path):
    times = [0, 1000, 2000, 3000, 3100, 4000, 5000, 50_000_000]
    (capture := tmp_path / "in.pcap").write_bytes(p.pcap(zip(times, marked.lossy(), strict=True)))
    pane = opened(capture).locator("#sequences .pane").first
    for time_ns in (3000, 200_000):  # the second is a pixel or two nearer to the retransmission
        assert tip_at(pane, time_ns, 2).splitlines()[0].startswith("NAK: frame 4, PSN 2")


@pytest.mark.parametrize("packets", [6401, 6410])
def test_a_steady_rate_is_level_to_both_ends(opened, tmp_path, packets):
    """1000 bytes every 8 us are 1 Gb/s."""
    page = opened(known.stream(tmp_path / "in.pcap", range(3000, 3000 + 8000 * packets, 8000)))
    bins = page.evaluate(
        "data => binned(JSON.parse(data), [0, Infinity]).bins", page.text_content("#throughput script")
    )
    assert (bins[0]["start"], bins[-1]["end"]) == (0, 8000 * (packets - 1))
    assert all(0.85e9 < some["new"] < 1.2e9 for some in bins)


def test_short_bursts_in_a_long_capture_show_their_rate(opened, tmp_path):
    """1000 bytes every 800 ns are 10 Gb/s, here for 20 us at a time."""
    starts = [number * 3_000_007_777 for number in range(1, 6)]
    bursts = [at for start in starts for at in range(start, start + 20_000, 800)]
    pane = opened(known.stream(tmp_path / "in.pcap", [0, *bursts, 20 * 10**9])).locator("#throughput .pane").first
    for start in starts:
        assert "Peak in bursts: 10.0 Gb/s" in tip_at(pane, start)


def test_the_matrix_leads_to_connections_and_those_to_their_own_findings(opened, tmp_path):
    page = opened(known.four_hosts(tmp_path / "in.pcap"))

    def cell(title, sender, receiver):
        page.click(f"#hosts .tabs >> text={title}")
        return page.locator("#hosts .matrix:visible tr").nth(sender).locator("td").nth(receiver - 1)

    assert [cell("Losses", *hosts).inner_text() for hosts in ((1, 2), (2, 1), (3, 4), (2, 4))] == ["2", "0", "1", ""]
    assert cell("CE marks", 1, 3).inner_text() == "2"
    assert cell("Time lost", 1, 2).inner_text() == "1 ms"  # twice 500 us
    cell("Time lost", 1, 2).locator("a").click()
    assert page.locator("#connections tr:visible td:first-child").all_inner_texts() == ["2", "5", "1"]
    page.click("#connections >> text=Show all")
    for number in (2, 3, 5):
        page.click(f"#connection-{number} >> text=packet-loss")
        assert page.locator(":target").is_visible()
        assert f"bth.destqp == {99 + 2 * number}" in page.inner_text(":target .command")
    page.fill("#connections input", "192.0.2.4")
    assert page.locator("#connections tr:visible td:first-child").all_inner_texts() == ["3"]


def test_paper_gets_whole_light_charts_and_tables_from_a_dark_screen(opened, tmp_path):
    hosts = [f"2001:db8:1111:2222:3333:4444:5555:{number:x}" for number in range(0x1000, 0x1014)]
    options = [(one, other, {"lost": True, "marks": 1}) for one, other in pairwise(hosts)]
    page = opened(known.of_connections(tmp_path / "in.pcap", options))
    colours = "[getComputedStyle(document.querySelector('.card')).backgroundColor, colour('blue')]"
    light = page.evaluate(colours)
    page.click("#theme")
    assert not set(page.evaluate(colours)) & set(light)
    assert not re.search("µs|p99", page.inner_text("main"))

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.evaluate(colours) == light
    overhang = """Math.max(...[...document.querySelectorAll('table, canvas, code')]
        .map(e => e.getBoundingClientRect().right))
        - document.querySelector('main').getBoundingClientRect().right"""
    assert page.evaluate(overhang) <= 0
    assert page.locator(".matrix:visible").count() == page.locator(".matrix").count() > 2
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every(e => e.scrollHeight <= e.clientHeight + 1)")


def test_marks_notifications_and_pauses_share_the_time_axis(opened, tmp_path):
    frames = [*marked.lossy(), marked.forth(marked.send(4), marked.mark(ecn=3)), marked.cnp(), marked.pfc({3: 100})]
    (capture := tmp_path / "congested.pcap").write_bytes(p.pcap(frames))
    rows = {row["label"]: row for row in json.loads(opened(capture).text_content("#throughput script"))["events"]}
    for kind, index in {"NAK": 3, "CE, DSCP 26": 8, "CNP, DSCP 48": 9, "PFC pause, priority 3": 10}.items():
        assert rows[kind]["counts"] == [1]
        assert 0 <= index * 100_000 - rows[kind]["times"][0] < rows[kind]["step"]


def test_wire_text_and_file_names_stay_text(opened, tmp_path):
    answers = {0x11: m.node_info(5), 0x10: (MARKUP + "\u202e\x1b").encode()}
    mads = [m.smp(0x81, attribute, data, tid=attribute) for attribute, data in answers.items()]
    name = "<img src=x onerror=alert(1)>'\"&lt;.pcap"
    page = opened(m.write(tmp_path, mads).rename(tmp_path / name))
    assert page.inner_text("#topology td") == MARKUP + "\\u202e\\x1b"
    assert page.title() == f"{name} - rdmascope"
    assert page.locator("img").count() == 0


def test_a_link_that_went_down_is_marked(opened):
    """In the lab, the cable between port 8 of each switch was pulled, and that between their ports 7 stayed."""
    page = opened(LAB / "ib_opensm_sweep.pcap", LAB / "ib_opensm_link_down.pcap")
    assert page.locator(".fabric path.fault").count() == 1
    assert page.locator(".fabric .troubled .fault").all_text_contents() == ["port 8 down"] * 2
    page.click(".fabric a")
    assert "went down" in page.inner_text(":target")

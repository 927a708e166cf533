"""The report as a reader meets it. Every page must load with no message on the console, and no request."""

import json
import shlex

import pytest

import mad_packets as m
import marked
import packets as p
from chromium import chromium
from support import LAB, tool, tshark_fields

MARKUP = "</script><img src=x onerror=alert(1)>&amp;{{7*7}}"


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

    def open_report(capture):
        ran = cli("analyze", capture, "--html", out)
        page.goto(out.as_uri())
        assert page.inner_text("h1") == ran.lines[0]
        assert page.evaluate("[...document.links].map(a => a.hash).filter(id => !document.querySelector(id))") == []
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
    page.click("#finding-packet-loss >> text=PSN chart")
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


def test_marks_notifications_and_pauses_share_the_time_axis(opened, tmp_path):
    frames = [*marked.lossy(), marked.forth(marked.send(4), marked.mark(ecn=3)), marked.cnp(), marked.pfc({3: 100})]
    (capture := tmp_path / "congested.pcap").write_bytes(p.pcap(frames))
    rows = {row["kind"]: row for row in json.loads(opened(capture).text_content("#throughput script"))["events"]}
    for kind, index in {"nak": 3, "ce": 8, "cnp": 9, "pause": 10}.items():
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

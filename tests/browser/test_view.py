import asyncio
import gzip
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mad_packets as m
import packets as p
from rdmascope.errors import CaptureError
from rdmascope.facts.settings import Settings
from rdmascope.files.revisit import RevisitableFiles
from rdmascope.filter.evaluate import optional_filter
from rdmascope.present.browser.app import Browser
from rdmascope.present.browser.index import Index
from rdmascope.present.browser.listing import Listing
from rdmascope.reading import Decoding
from support import COMMAND, LAB, run, tshark_fields
from terminals import on_terminal

LOSS = LAB / "write_loss.b.pcap"


def frames(path, display_filter):
    return [int(number) for (number,) in tshark_fields(path, ["frame.number"], "-Y", display_filter)]


def indexed(*paths, chunk_bytes=8192):
    return Index(RevisitableFiles(paths, chunk_bytes), Decoding(), Settings())


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        """And waits until the threads are done and the screen shows it."""
        await self.pilot.press(*keys)
        async with asyncio.timeout(60):
            while not self.app.listing.complete:
                await self.pilot.pause(0.01)
        self.app._poll()
        await self.pilot.pause()
        await self.pilot.pause()

    async def enter(self, text):
        await self.press("slash")
        self.app.query_one("#filter").value = text
        await self.press("enter")

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def listed(self):
        return [int(self.app.listing.line(at).split()[0]) for at in range(len(self.app.listing))]


def browse(path, script, size=(80, 24)):
    async def session():
        index = indexed(path)
        async with Browser(index, Listing(index), "title").run_test(size=size) as pilot:
            driver = Driver(pilot)
            await driver.press()
            await script(driver)
            assert not pilot.app.bug

    asyncio.run(session())


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
def test_the_chosen_fields_bytes_are_lit(size):
    number, psn = tshark_fields(LOSS, ["frame.number", "infiniband.bth.psn"], "-Y", "infiniband.reth")[0]

    async def script(view):
        assert "152 packets" in view.lines[0] and "q quit" in view.lines[-1]
        await view.enter(number)
        await view.press("enter")
        while view.app.query_one("#fields").chosen.name != "bth.psn":
            await view.press("down")
        assert f"bth.psn: {psn}" in view.text and f"psn={psn}" in view.text
        octets = view.app.query_one("#octets")
        strips = [octets.render_line(y) for y in range(octets.size.height)]
        lit = [part.text for strip in strips for part in strip if part.style and part.style.reverse]
        assert lit[0] == int(psn).to_bytes(3).hex(" ")
        await view.press("shift+tab", "down")
        assert view.app.frame == int(number) + 1 and f"bth.psn: {int(psn) + 1}" in view.text

    browse(LOSS, script, size)


def test_a_filter_lists_tsharks_packets_and_escape_keeps_the_place():
    naks = frames(LOSS, "infiniband.aeth.syndrome.opcode == 3")

    async def script(view):
        await view.enter("aeth.syndrome.opcode == NAK")
        assert view.listed == naks and f"{len(naks)} of 152 packets" in view.lines[0]
        await view.press("end", "escape")
        assert (view.app.frame, len(view.listed)) == (naks[-1], 152)
        await view.enter("bth.psn == 1")
        await view.press("down", "enter", "end")
        assert "0 of 152" in view.lines[0] and "psn=" not in view.text
        await view.enter("9999")
        assert view.app.frame == 152

    browse(LOSS, script)


def test_the_filter_bar_completes_and_points_at_errors():
    async def script(view):
        await view.press("slash", *"reth.")
        assert "reth.dmalen  reth.r_key  reth.va" in view.text
        await view.press("d", "tab", *" = 3", "enter")
        assert view.lines[1].startswith("reth.dmalen = 3")
        assert view.lines[2].index("^") == view.lines[1].index("=") and "==" in view.lines[3]
        assert len(view.listed) == 152

    browse(LOSS, script)


def test_enter_jumps_from_a_finding_and_from_a_connection():
    path = LAB / "write_4qp_loss.b.pcap"
    naks = frames(path, "infiniband.aeth.syndrome.opcode == 3")

    async def script(view):
        await view.press("n")
        assert "is evidence of" in view.text
        await view.press("2")
        assert "WARNING packet-loss" in view.lines[2] and "The network lost" in view.text
        await view.press("enter")
        assert view.app.frame == naks[0] and set(naks) <= set(view.listed) and len(view.listed) < 20
        await view.press("3", *"sssss")
        assert "sorted by resends" in view.text and "QP 341" in view.lines[2]
        await view.press("enter")
        assert view.listed == frames(path, "infiniband.bth.destqp in {104, 341}")

    browse(path, script)


def test_wire_text_is_neither_markup_nor_an_escape(tmp_path):
    name = b"[/][red]x\x1b[2J"
    path = m.write(tmp_path, [m.smp(m.GET | m.RESPONSE, m.NODE_DESCRIPTION, name)])

    async def script(view):
        assert view.text.count(r"[/][red]x\x1b[2J") == 2 and "\x1b" not in view.text  # its line, and its tree

    browse(path, script, (200, 120))


def test_an_empty_and_a_damaged_capture(tmp_path):
    async def empty(view):
        await view.press("down", "enter", "down", "left", "n", "2", "enter", "3", "down", "s", "enter", "1")
        assert "0 packets" in view.lines[0]

    async def damaged(view):
        assert len(view.listed) == 152 and "damaged record" in " ".join(view.text.split())

    (tmp_path / "a").write_bytes(p.pcap([]))
    browse(tmp_path / "a", empty)
    (tmp_path / "a").write_bytes(LOSS.read_bytes() + b"\xff" * 40)
    browse(tmp_path / "a", damaged, (200, 24))


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    run("dump", LAB / "nvme_of.pcap", "-w", folder / "a.pcapng")
    (folder / "a.gz").write_bytes(gzip.compress((LAB / "rping_v4.pcap").read_bytes()))
    paths = [folder / "a.pcapng", LOSS, folder / "a.gz", LAB / "ib_smpquery.pcap"]
    return paths, {text: run("dump", *paths, "-Y", text).stdout.decode().splitlines() for text in ("", "nvme or aeth")}


@settings(max_examples=6)
@given(st.integers(20_000, 300_000), st.sampled_from(["", "nvme or aeth"]), st.randoms())
def test_any_line_read_again_is_dumps(forms, chunk_bytes, text, chance):
    paths, expected = forms
    index = indexed(*paths, chunk_bytes=chunk_bytes)
    index.build()
    listing = Listing(index, optional_filter(text))
    listing.search()
    assert len(listing) == len(expected[text]) > 0
    for position in chance.sample(range(len(listing)), 10):
        # The width of the address columns follows the packets that are printed together.
        assert listing.line(position).split() == expected[text][position].split()
        assert listing.position_of(int(expected[text][position].split()[0])) == position


def test_a_file_that_changed_is_not_misread(tmp_path):
    (tmp_path / "a").write_bytes(LOSS.read_bytes())
    index = indexed(tmp_path / "a")
    index.build()
    (tmp_path / "a").write_bytes((LAB / "write_bw.pcap").read_bytes())
    for page in (0, 3):
        with pytest.raises(CaptureError, match="has changed"):
            index.load(page)


def test_a_pipe_that_stays_open_is_browsed_on_a_real_terminal():
    with on_terminal([*COMMAND, "view", "-"], stdin=subprocess.PIPE) as session:
        session.process.stdin.write(LOSS.read_bytes())
        session.process.stdin.flush()
        session.expect("152 packets")
        session.type("G")
        session.expect("Frame 152")
        session.type("/aeth.syndrome.opcode == NAK and ip.src == 192.0.2.0/24 and bth.destqp\r")  # all in one read
        session.expect(" of 152 packets")
        session.process.stdin.close()
        session.expect(f"{len(frames(LOSS, 'infiniband.aeth.syndrome.opcode == 3'))} of 152 packets")
        session.type("q")
        assert session.finish() == 0


def test_bad_input_is_one_message_and_no_screen(tmp_path):
    (tmp_path / "a").write_bytes(b"\1\2" * 50)
    with on_terminal([*COMMAND, "view", tmp_path / "a"]) as session:
        assert session.finish() == 2 and b"not a capture" in session.raw and b"\x1b" not in session.raw

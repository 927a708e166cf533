"""Uses each dependency once, through the installed rdmascope. It writes into the current folder."""

import asyncio
import subprocess
import sys

import rdmascope
from rdmascope.cli.demo import CAPTURE
from rdmascope.facts.settings import Settings
from rdmascope.files.revisit import RevisitableFiles
from rdmascope.present.browser.app import Browser
from rdmascope.present.browser.index import Index
from rdmascope.present.browser.listing import Listing
from rdmascope.reading import Decoding


def output(*words: object) -> str:
    return subprocess.check_output([sys.executable, "-m", "rdmascope", *map(str, words)], text=True)


async def browse() -> None:
    index = Index(RevisitableFiles([CAPTURE]), Decoding(), Settings())
    browser = Browser(index, Listing(index, None), "demo")
    async with browser.run_test() as pilot:
        while not index.report:
            await pilot.pause(0.05)
        await pilot.press("down", "2", "3", "1", "slash", *"aeth", "enter")
        assert "ACK" in browser.export_screenshot()
    assert not browser.bug


assert "packet loss" in output("demo", "--html", "demo.html")
for ending in ("gz", "zst", "xz", "lz4"):
    output("dump", CAPTURE, "-w", f"demo.pcapng.{ending}")
    assert output("dump", f"demo.pcapng.{ending}", "--count") == "230\n"
assert "packet-loss" in output("analyze", "--each", CAPTURE, "--cluster", "local")
assert "argcomplete" in output("completion", "bash")
assert len(rdmascope.open(CAPTURE).to_arrow(["frame.time_epoch", "ip.src", "bth.psn"])) == 230
asyncio.run(asyncio.wait_for(browse(), 60))
print("smoke test: passed")

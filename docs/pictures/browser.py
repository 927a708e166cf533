"""Draws browser.svg beside this file: `view` on a lab capture, at the NAK that a lost packet caused."""

import asyncio
import re
from pathlib import Path

from rdmascope.facts.settings import Settings
from rdmascope.files.revisit import RevisitableFiles
from rdmascope.present.browser.app import Browser
from rdmascope.present.browser.index import Index
from rdmascope.present.browser.listing import Listing
from rdmascope.reading import Decoding

HERE = Path(__file__).resolve().parent
CAPTURE = HERE.parents[1] / "tests/captures/lab/write_loss.b.pcap"


async def picture() -> str:
    index = Index(RevisitableFiles([CAPTURE]), Decoding(), Settings())
    browser = Browser(index, Listing(index), CAPTURE.name)
    async with browser.run_test(size=(132, 34)) as pilot:
        while not index.report:
            await pilot.pause(0.1)
        await pilot.pause(0.3)
        loss = index.report.findings[0].frames[0]
        while browser.frame != loss:
            await pilot.press("n")
        await pilot.press("enter")
        while browser.query_one("#fields").chosen.name != "aeth.syndrome":
            await pilot.press("down")
        await pilot.pause(0.3)
        # Without the web font, so that showing the picture asks no server for anything.
        return re.sub(r"@font-face \{.*?\}", "", browser.export_screenshot(title="rdmascope view"), flags=re.S)


if __name__ == "__main__":
    (HERE / "browser.svg").write_text(asyncio.run(picture()))

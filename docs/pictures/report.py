"""Makes report.png from a lab capture. It needs the `test` extra, and Chromium on PATH."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from chromium import chromium
from support import COMMAND, LAB

with tempfile.TemporaryDirectory() as folder, chromium(shutil.which("chromium")) as browser:
    out = Path(folder, "report.html")
    subprocess.run([*COMMAND, "analyze", "write_4qp_loss.a.pcap", "--html", out], cwd=LAB, check=True)
    page = browser.new_page(viewport={"width": 1100, "height": 800})
    page.goto(out.as_uri())
    last = page.locator("#sequences figure").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": 1100, "height": last["y"] + last["height"] + 10}
    page.screenshot(path=Path(__file__).with_suffix(".png"), clip=clip, full_page=True)

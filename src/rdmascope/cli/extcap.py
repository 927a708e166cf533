"""Let Wireshark list RDMA ports among its interfaces, and capture from them through rdmascope.

`--install` puts a small script in Wireshark's extcap folder. Wireshark calls it with the other options.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rdmascope import __version__
from rdmascope.cli import DONE, main
from rdmascope.errors import FilterError, RdmascopeError
from rdmascope.units import printable

EXAMPLES = """
  rdmascope extcap --install
  rdmascope extcap --install /usr/lib/x86_64-linux-gnu/wireshark/extcap
"""

PREFIX = "rdmascope-"  # keeps our names apart from Wireshark's own interfaces
_LINKS = {"Ethernet": (1, "EN10MB"), "loopback": (1, "EN10MB"), "InfiniBand": (197, "ERF"), "Omni-Path": (197, "ERF")}
_COOKED = (276, "LINUX_SLL2")
_SETTINGS = (
    "arg {number=0}{call=--snaplen}{display=Snap length}{type=unsigned}{range=0,262144}{default=0}"
    "{tooltip=Bytes to keep of each packet; 0 keeps all}",
    "arg {number=1}{call=--buffer}{display=Buffer}{type=string}{default=64M}{tooltip=Room for bursts}",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--install", nargs="?", const="", metavar="FOLDER", help="(default: where Wireshark looks)")
    add = parser.add_argument_group("called by Wireshark").add_argument
    add("--extcap-interfaces", action="store_true", help="list the devices")
    add("--extcap-version", nargs="?", metavar="VERSION", help="Wireshark's version")
    add("--extcap-interface", metavar="NAME", help="the device that the next four are about")
    add("--extcap-dlts", action="store_true", help="give its link type")
    add("--extcap-config", action="store_true", help="list its settings")
    add("--extcap-capture-filter", metavar="FILTER", help="a display filter, to check or to capture with")
    add("--capture", action="store_true", help="capture into --fifo")
    add("--fifo", metavar="PATH", help="the pipe that Wireshark reads")
    add("--snaplen", default="0", metavar="BYTES", help="as in `capture`")
    add("--buffer", default="64M", metavar="SIZE", help="as in `capture`")


def run(args: argparse.Namespace) -> int:
    device = (args.extcap_interface or "").removeprefix(PREFIX)
    if args.install is not None:
        _install(Path(args.install) if args.install else _wireshark_folder())
    elif args.extcap_interfaces:
        _list_devices()
    elif not device:
        raise RdmascopeError("Wireshark runs this command; set that up with: rdmascope extcap --install")
    elif args.capture:
        if not args.fifo:
            raise RdmascopeError("--capture needs --fifo")
        settings = {"interface": device, "write": args.fifo, "snaplen": args.snaplen, "buffer": args.buffer}
        settings["filter"] = args.extcap_capture_filter or ""
        return main(["capture", "--pcapng", "--quiet", *(f"--{name}={value}" for name, value in settings.items())])
    elif args.extcap_config:
        print(*_SETTINGS, sep="\n")
    elif args.extcap_dlts:
        _tell_link(device)
    else:
        _check_filter(args.extcap_capture_filter)
    return DONE


def _list_devices() -> None:
    from rdmascope.capture.survey import survey

    print(f"extcap {{version={__version__}}}{{display=rdmascope}}")
    for device in survey():
        if re.fullmatch(r"[^{}]+", device.name) and device.name.isprintable():  # the syntax has no escapes
            print(
                f"interface {{value={PREFIX}{device.name}}}{{display=rdmascope: {device.name} ({device.link_layer})}}"
            )


def _tell_link(name: str) -> None:
    from rdmascope.capture.survey import survey

    layer = next((device.link_layer for device in survey() if device.name == name), "")
    number, link = _LINKS.get(layer, _COOKED)
    print(f"dlt {{number={number}}}{{name={link}}}{{display={link}}}")


def _check_filter(text: str | None) -> None:
    """Wireshark takes any output for the reason why a filter is bad."""
    from rdmascope.filter.evaluate import optional_filter

    try:
        optional_filter(text)
    except FilterError as error:
        print(error.cause)


def _wireshark_folder() -> Path:
    """It moved in Wireshark 4.2, so ask."""
    if tshark := shutil.which("tshark"):
        listed = subprocess.run([tshark, "-G", "folders"], capture_output=True, text=True, check=False).stdout
        folders = dict(re.findall(r"(?im)^(personal |global |)extcap path:\s*(.+)$", listed))
        folders = {kind.strip().lower(): folder for kind, folder in folders.items()}
        if folder := folders.get("personal") or folders.get("global") or folders.get(""):
            return Path(folder)
    older = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "wireshark/extcap")
    return older if older.is_dir() else Path.home() / ".local/lib/wireshark/extcap"


def _install(folder: Path) -> None:
    script = folder / "rdmascope-extcap"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m rdmascope extcap "$@"\n'))
        script.chmod(0o755)
    except OSError as error:
        raise RdmascopeError(
            f"cannot install into {printable(str(folder))}: {error.strerror}. Run this with sudo, or give a folder "
            "of your own after --install; `tshark -G folders` lists those that Wireshark reads"
        ) from None
    print(f"installed {printable(str(script))}; restart Wireshark, or choose Capture > Refresh Interfaces")

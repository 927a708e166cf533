"""What the mlx5 driver says in `dmesg`, the journal or syslog."""

import re

from rdmascope.facts.ports import Citation
from rdmascope.topics.evidence.logged import MAX_OUTAGES, Failure, Logged, Outage

SIGNS = (b"mlx5_core ", b"] Linux version ", b" kernel: ")
WORDS = (b": Link down", b": Link up", b"Port module event[", b"dump error cqe", b"WC error: ", b"Linux version ")

BOOT_SECONDS = 300  # links go down and up while a host configures them

_LINK = re.compile(r"mlx5_core \S+ ([\w.@-]{1,16}): Link (up|down)")
_MODULE = re.compile(r"mlx5_core (\S{1,16}?):? .{0,80}Port module event\[error\]: module \d+, (.{1,80})")
_COMPLETION = re.compile(r"\b(mlx5_\w{1,32})\b.{0,80}?(?:dump error cqe|WC error: (\d{1,3}),)")
_UPTIME = re.compile(r"\[ *(\d{1,9})\.\d{6}\]")
_SYSLOG = re.compile(r"(\w{3} [ \d]\d \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT[\d:.+Z-]{8,24}) ([\w-]{1,64})[\w.-]* kernel: ")
_DATE = re.compile(r"\[(\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4})\]")
_PDSH = re.compile(r"([a-zA-Z][\w-]{0,63})[\w.-]*: \[")


class KernelReader:
    """For one file, as `dmesg` does not name its host."""

    def __init__(self, logged: Logged) -> None:
        self._logged = logged
        self._up: dict[tuple[str, str], None] = {}

    def read(self, line: str, citation: Citation) -> None:
        if "mlx5_" not in line and "Linux version " not in line:
            return
        syslog, date, uptime, pdsh = _SYSLOG.search(line), _DATE.search(line), _UPTIME.search(line), _PDSH.match(line)
        host = syslog[2] if syslog else pdsh[1] if pdsh else ""
        when = syslog[1] if syslog else date[1] if date else f"{int(uptime[1]):,} s after boot" if uptime else ""
        if "Linux version " in line:
            self._up = {key: None for key in self._up if key[0] != host}
        elif link := _LINK.search(line):
            key = host, link[1]
            if link[2] == "up":
                if self._logged.has_room(self._up, key, MAX_OUTAGES):
                    self._up[key] = None
            elif not uptime or int(uptime[1]) > BOOT_SECONDS:
                outage = Outage(host, link[1], None, "went down", bool(uptime) or key in self._up)
                self._logged.add_outage(outage, citation, when)
        elif module := _MODULE.search(line):
            outage = Outage(host, module[1], None, f"has a bad module ({module[2].strip()})")
            self._logged.add_outage(outage, citation, when)
        elif failed := _COMPLETION.search(line):
            status = int(failed[2]) if failed[2] else None
            self._logged.add_failure(Failure(host, status, device=failed[1]), citation, when)

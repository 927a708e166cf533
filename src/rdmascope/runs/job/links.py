"""Which host's link is slower than those of its peers."""

from collections.abc import Iterator

from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.runs.job.conduct import Rate
from rdmascope.runs.job.run import Run, RunFinding
from rdmascope.topics.job.rules import SLOW_SHARE
from rdmascope.units import speed

FLAT = 0.85  # a link's limit is met in nearly every burst; congestion control wanders below it
LINK_SPEEDS = "grep . /sys/class/infiniband/*/{ports/*/rate,device/current_link_{speed,width}}"


def slow_links(run: Run) -> Iterator[RunFinding]:
    held_back = {source for source, _ in run.slowed} | run.paused.keys()
    rates: dict[str, tuple[Rate, str, bool]] = {}
    peaks: dict[str, int] = {}
    usual: dict[str, int] = {}
    for host, view in run.views.items():
        # A mirror may show what a host receives before its link has slowed it.
        ways = view.conduct.sending, None if view.tap.is_mirror else view.conduct.receiving
        if known := [rate for rate in ways if rate]:
            peaks[host] = max(rate.peak_bps for rate in known)
            usual[host] = max(rate.usual_bps for rate in known)
            # Slow input alone is the senders' doing, unless several of them keep the link full.
            crowded = view.conduct.senders >= 1.5 and ways[1]
            if rate := (ways[0] if ways[0] and host not in held_back else crowded):
                rates[host] = rate, view.tap.file, True
    for tap in run.taps:
        for host, rate in tap.heard.items():
            receivers = [usual.get(other, 0) for other in tap.conduct]
            # What arrives slowly at a fast host was slow at its source, or on the way.
            is_single = len(tap.heard) == 1 and rate.peak_bps <= run.settings[SLOW_SHARE] * min(receivers, default=0)
            if host not in run.views and host not in held_back and is_single:
                rates[host], peaks[host] = (rate, tap.file, False), rate.peak_bps
    # A host that only receives shows its senders' rate, and its own link may be faster.
    fastest = max(usual.values(), default=0)
    usual = {
        h: bps for h, bps in usual.items() if run.views[h].conduct.sending or bps > run.settings[SLOW_SHARE] * fastest
    }
    everyone = sorted(usual.values())
    in_parts = {job.shape.hosts[0] for cohort in run.cohorts() if len(cohort) > 1 for job in cohort}
    for job in run.jobs:
        # Another job may run on another class of machine, but the rest of this one may be out of sight.
        passed = everyone if job.unseen else sorted(usual[host] for host in job.shape.hosts if host in usual)
        if (len(job.shape.hosts) < 3 and job.shape.hosts[0] not in in_parts) or not passed:
            continue
        peers_bps = passed[len(passed) // 2]
        for host in job.shape.hosts:
            if host in rates and peaks[host] <= run.settings[SLOW_SHARE] * peers_bps:
                rate, file, is_own = rates[host]
                if rate.usual_bps >= FLAT * peaks[host]:
                    yield _finding(run, host, rate, peers_bps, file, is_own)


def _finding(run: Run, address: str, rate: Rate, peers_bps: int, file: str, is_own: bool) -> RunFinding:
    host, own, peers = run.host(address), speed(rate.usual_bps), speed(peers_bps)
    finding = Finding(
        code="slow-link",
        severity=Severity.WARNING,
        confidence=Confidence.PROVED if is_own else Confidence.LIKELY,
        frames=rate.frames,
        summary=f"The traffic of {host} runs at a steady {own} and never faster, while its peers reach {peers}. "
        f"Each transfer with it takes {peers_bps / rate.usual_bps:.1f} times as long."
        + ("" if is_own else " It was not captured itself, so the narrow link may also be on the way from it."),
        advice="Compare the link's rate and the adapter's PCIe speed and width with those of a peer, then check the "
        f"cable and the switch port. On {host}: {LINK_SPEEDS}",
        details={"rate_bps": rate.usual_bps, "peers_bps": peers_bps},
        time_ns=rate.time_ns,
        culprit=address,
        victims=run.others(address),
    )
    return RunFinding(
        finding=finding,
        file=file,
        headline=f"the link of {host} runs at {own}, and those of its peers at {peers}",
        capture_next=() if is_own else [address],
        explains={"ecn-congestion": {address}, "incast": {address}},
    )

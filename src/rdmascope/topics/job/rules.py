"""The codes of `rdmascope job`, for `explain`, `--set` and the reference."""

from collections.abc import Iterable

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding, Rule
from rdmascope.facts.settings import Threshold

LATE_SHARE = Threshold("straggler.share", 0.03, "share", "How much of an iteration a host must lose")
LATE_FLOOR = Threshold(
    "straggler.min", 30_000, "duration", "No shorter delay in an iteration counts, nor half of it before one send"
)
SLOW_SHARE = Threshold("slow-link.share", 0.6, "share", "The share of its peers' rate that a slow link stays under")
STALL_FLOOR = Threshold("job-stalled.min", 50_000_000, "duration", "How long a capture must run on without data")
STALL_ITERATIONS = Threshold("job-stalled.iterations", 5, "factor", "And for how many iterations or pipeline steps")


def _in_a_run(facts: Facts) -> Iterable[Finding]:
    """The facts of one capture hold no timing of hosts."""
    return ()


RULES = (
    Rule(
        code="job-stalled",
        title="a stalled job",
        meaning="The job stopped in the middle of a step, and the captures ran on. The culprit had its input and owed "
        "the next message; every other host was waiting for one. Only `rdmascope job` reports it.",
        traps="A capture that ends with the traffic shows no stall: it takes later frames of any kind, or a pcapng "
        "file's closing statistics. A job that stops between two iterations on all hosts looks finished.",
        checks="The stack of the process on that host, its GPU's errors, and the kernel's log.",
        judge=_in_a_run,
        thresholds=(STALL_FLOOR, STALL_ITERATIONS),
    ),
    Rule(
        code="slow-link",
        title="a slow link",
        meaning="One host's traffic runs at a steady rate and never faster, while its peers' runs well above that. "
        "Only `rdmascope job` reports it.",
        traps="A narrow PCIe slot or a rate limit looks the same. A host that CNPs or pauses hold back is not judged "
        "by what it sends. It takes messages of 8 packets or more, and time stamps that resolve them.",
        checks="The link's negotiated rate and width, and the adapter's PCIe width and speed, against a peer's.",
        judge=_in_a_run,
        thresholds=(SLOW_SHARE,),
    ),
    Rule(
        code="straggler",
        title="a late host",
        meaning="One host sends late although its input has arrived, in iteration after iteration, and the others "
        "wait. Without a culprit, every captured host waits and the finding says where to capture next. "
        "Only `rdmascope job` reports it.",
        traps="A different late host in each iteration is noise. Hosts are compared with others of their role, as a "
        "tree's leaves idle longer than its root. A host that has more work by design is reported too.",
        checks="GPU clocks and throttling, other processes on its cores, the data loader, NUMA placement.",
        judge=_in_a_run,
        thresholds=(LATE_SHARE, LATE_FLOOR),
    ),
    Rule(
        code="host-loss",
        title="loss at one host",
        meaning="Packets to or from one host are lost far more often than those of the others, with two peers or more. "
        "Only `rdmascope job` reports it.",
        traps="With one peer, the fault may be that peer's or the path's. Loss into a full port is `incast`.",
        checks="FCS and symbol errors on the host's adapter and switch port; its cable and optics.",
        judge=_in_a_run,
    ),
    Rule(
        code="path-loss",
        title="loss on a path",
        meaning="Some UDP source ports lose packets, while other ports of the same hosts lose none. Switches choose "
        "the path by that port, so a link inside the fabric is bad. Only `rdmascope job` reports it.",
        traps="It takes RoCE v2, and several QPs between two hosts. With packet spraying, all ports suffer alike.",
        checks="The link that those flows share, by the switches' ECMP hash; its FCS errors.",
        judge=_in_a_run,
    ),
    Rule(
        code="path-collision",
        title="flows that share a link",
        meaning="Congestion slows several flows between distinct hosts, and none of their receivers has another sender "
        "at the time. So they meet inside the fabric. Only `rdmascope job` reports it.",
        traps="A receiver that was not captured may have senders out of sight. The captures cannot tell which of the "
        "flows share which link.",
        checks="More QPs for each pair of hosts, adaptive routing, and the job's placement.",
        judge=_in_a_run,
    ),
    Rule(
        code="pause-spreading",
        title="pauses that spread",
        meaning="The senders of one host are paused, and so is traffic to other hosts. The senders of that traffic are "
        "the victims. Only `rdmascope job` reports it.",
        traps="Most adapters consume pause frames before a capture sees them. Where the paused hosts have no one "
        "receiver in common, no host is named.",
        checks="That host's link and receive path; ECN on this priority.",
        judge=_in_a_run,
    ),
)

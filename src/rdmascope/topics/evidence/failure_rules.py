"""Failed completions in logs: whom they point at, and which captured connection each is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.identify.key import End
from rdmascope.topics.evidence import words
from rdmascope.topics.evidence.counter_rules import ALSO
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.topics.evidence.logged import Accusation, Failure
from rdmascope.topics.evidence.statuses import FLUSHED, RETRY_EXCEEDED, STATUSES, Status
from rdmascope.topics.evidence.suspects import Suspicion, suspicions
from rdmascope.units import counted, printable

_ADVICE = {
    "rnr-exhausted": "Have the peer post receives before the sender may send, or set rnr_retry to 7 (unlimited).",
    "nak-remote-access": "Check that the peer's buffer is registered for remote access, and was not freed early.",
    "nak-invalid-request": "Check that both ends agree on message sizes, the MTU and the QP's access flags.",
    "nak-remote-operation": "Read the peer's log and its `dmesg`: its own receive failed first.",
    "completion-error": "Read `dmesg` on that host. For GPU memory, check nvidia_peermem and that ACS is off.",
}


def review_failures(facts: Facts, captured: Sequence[Finding]) -> Iterator[Finding]:
    """Adds each line to the finding of its connection, and yields findings for those that the capture lacks."""
    evidence = facts[EvidenceFacts]
    lines, is_of_run = _Lines(evidence), evidence.accusations is not None
    for finding, failures in evidence.accusations or accusations(evidence):
        is_shown = lines.tie(facts, finding, failures, captured)
        if not (is_shown or is_of_run or all(evidence.logged.failures[it].first in evidence.tied for it in failures)):
            yield finding


def accusations(evidence: EvidenceFacts) -> Iterator[Accusation]:
    lines, by_status = _Lines(evidence), defaultdict(list)
    for failure in evidence.logged.failures:
        by_status[failure.status].append(failure)
    by_status.pop(0, None)
    vague = [*by_status.pop(FLUSHED, []), *by_status.pop(None, [])]
    for number, failures in by_status.items():
        status = STATUSES.get(number or 0) or Status(number or 0, "", "unknown", "")
        if number == RETRY_EXCEEDED:
            yield from lines.timeouts(failures)
        else:
            yield Accusation(lines.other(status, failures), failures)
    if vague and not by_status:
        yield Accusation(lines.vague(vague), vague)


def _host_names(evidence: EvidenceFacts) -> dict[str, str]:
    """A node description is a host's name and a device's, or else a factory's words that many adapters share."""
    loggers = {failure.host for failure in evidence.logged.failures}
    shared = Counter(name for address, name in evidence.names.items() if address.isdigit())
    hosts = {address: name.partition(" ")[0] for address, name in evidence.names.items()}
    return {
        address: hosts[address] if hosts[address] in loggers else name
        for address, name in evidence.names.items()
        if hosts[address] in loggers or shared[name] <= 1
    }


class _Lines:
    def __init__(self, evidence: EvidenceFacts) -> None:
        self._names, self._logged = _host_names(evidence), evidence.logged
        self._addresses: dict[str, str] = {name: address for address, name in reversed([*self._names.items()])}

    def _peer(self, failure: Failure) -> str:
        """Its host's name, or else an address."""
        addresses = [address for address in (failure.peer_side_address, failure.peer_address) if address]
        named = (self._names[address] for address in addresses if address in self._names)
        return failure.peer_host or next(named, addresses[0] if addresses else "")

    def _address(self, host: str, failures: Sequence[Failure]) -> str:
        """The RDMA address that these lines give it most often; failing that, any address, or its name."""
        own = Counter(it.address if it.host == host else it.peer_address for it in failures if host in self._pair(it))
        own.pop(None, None)
        return str(own.most_common(1)[0][0]) if own else self._addresses.get(host, host)

    def _pair(self, failure: Failure) -> tuple[str, str]:
        return failure.host, self._peer(failure)

    def _host_words(self, host: str, address: str | None) -> str:
        if address and address != host and host in self._addresses:
            return f"{printable(host)} ({'LID ' * address.isdigit()}{address})"
        return printable(f"{'LID ' * (address or host).isdigit()}{address or host}")

    def _who(self, failure: Failure) -> str:
        process = self._logged.processes.get((failure.host, failure.pid or 0))
        host = printable(failure.host)
        if process and process.rank is not None:
            return f"rank {process.rank} on {host}"
        return f"pid {failure.pid} on {host}" if failure.pid else host or printable(failure.device) or "a process"

    def _opening(self, failures: Sequence[Failure], what: str) -> str:
        who = words.series(list(dict.fromkeys(map(self._who, failures))))
        who = who[0].upper() + who[1:] if who.startswith(("rank ", "pid ", "a process")) else who
        when = min(filter(None, (self._logged.failures[failure].when for failure in failures)), default="")
        return f"{who} logged {what}{f' at {when}' if when else ''}"

    def _peers(self, failures: Sequence[Failure]) -> str:
        peers = {self._peer(it): it.peer_address or self._addresses.get(self._peer(it)) for it in reversed(failures)}
        texts = [self._host_words(peer, address) for peer, address in reversed(peers.items()) if peer]
        return f" towards {words.series(texts)}" if texts else ""

    def _finding(self, status: Status, failures: Sequence[Failure], summary: str, advice: str) -> Finding:
        seen = [self._logged.failures[failure] for failure in failures]
        processes = (self._logged.processes.get((failure.host, failure.pid or 0)) for failure in failures)
        victims = {it.host: it.address or self._addresses.get(it.host, it.host) for it in failures if it.host}
        return Finding(
            code=status.code,
            severity=Severity.ERROR,
            count=sum(sightings.count for sightings in seen),
            evidence=words.cited(sightings.first for sightings in seen),
            victims=list(victims.values()),
            summary=summary,
            advice=advice,
            details={
                "status": status.number,
                "ranks": sorted({process.rank for process in processes if process and process.rank is not None}),
            },
        )

    def other(self, status: Status, failures: Sequence[Failure]) -> Finding:
        peers = "" if status.code == "completion-error" else self._peers(failures)
        summary = f"{self._opening(failures, f'status {status.number} ({status.words})')}{peers}. {status.meaning}"
        finding = self._finding(status, failures, summary.rstrip(), _ADVICE[status.code])
        hosts = {failure.host if status.code == "completion-error" else self._peer(failure) for failure in failures}
        if status.code in ("completion-error", "rnr-exhausted", "nak-remote-operation") and len(hosts) == 1:
            return replace(finding, culprit=self._address(hosts.pop(), failures) or None)
        return finding

    def vague(self, failures: Sequence[Failure]) -> Finding:
        flushed = all(failure.status == FLUSHED for failure in failures)
        what = "flushed work requests (status 5)" if flushed else "failed work requests"
        summary = (
            f"{self._opening(failures, what)}{self._peers(failures)}. The error that caused them is not in these logs."
        )
        advice = "Add the logs of all ranks and the hosts' `dmesg`, with NCCL_DEBUG=WARN or higher."
        finding = self._finding(STATUSES[FLUSHED], failures, summary, advice)
        details = finding.details | {"status": FLUSHED if flushed else None}
        return replace(finding, severity=Severity.WARNING, details=details)

    def timeouts(self, failures: Sequence[Failure]) -> Iterator[Accusation]:
        down = {outage.host for outage in self._logged.outages if outage.number or not outage.device}
        pairs = {failure: self._pair(failure) for failure in failures}
        for suspicion in suspicions(set(pairs.values()), down):
            first = [failure for failure in failures if pairs[failure] in suspicion.pairs]
            later = [failure for failure in failures if pairs[failure] in suspicion.later]
            address = self._address(suspicion.host, first) if suspicion.host else None
            summary, advice = self._timeout_words(suspicion, first, address, suspicion.host in down)
            if later:
                others = counted(len({failure.host for failure in later}), "more host")
                summary += f" {others} timed out on hosts that had logged this error, and probably exited."
            finding = self._finding(STATUSES[RETRY_EXCEEDED], first + later, summary, advice)
            is_guess = address and suspicion.host not in down
            confidence = Confidence.LIKELY if is_guess else Confidence.PROVED
            yield Accusation(replace(finding, culprit=address, confidence=confidence), first + later)

    def _timeout_words(
        self, suspicion: Suspicion, failures: Sequence[Failure], address: str | None, is_down: bool
    ) -> tuple[str, str]:
        what, host = "status 12 (retries exceeded)", suspicion.host
        if not host:
            peers = self._peers(failures)
            why = "These lines do not tell which end or which link is at fault." if peers else "No line names the peer."
            advice = "Add the logs of all ranks. Check that the peer's process still ran, and both ports: ibstat"
            return f"{self._opening(failures, what)}{peers}. {why}", advice
        named = self._host_words(host, address)
        towards = [failure for failure in failures if failure.host != host]
        own = [failure for failure in failures if failure.host == host]
        summary = f"{self._opening(towards, what)} towards {named}. " if towards else ""
        summary += f"{self._opening(own, what)}{self._peers(own)}. " if own else ""
        if is_down:
            summary += f"{printable(host)} logged that its own port went down."
        elif own:
            summary += f"These errors all have {printable(host)} at one end, so its own port is the suspect."
        else:
            summary += "They are the victims, and the peer that they all name is the suspect."
        where = printable(host if host in self._addresses else address or host)
        advice = f"On {where}, look for a process that died and for a link that went down: dmesg -T | tail -50; ibstat"
        return summary, advice

    def tie(self, facts: Facts, finding: Finding, failures: Sequence[Failure], captured: Sequence[Finding]) -> bool:
        """Whether the capture has a finding for every one of the lines."""
        codes, by_host = (finding.code, *ALSO.get(finding.code, ())), defaultdict(list)
        for other in captured:
            if other.connection and other.code in codes and finding.code != "completion-error":
                ends = facts.connections.by_id(other.connection).ends
                for end, peer in (ends, ends[::-1]):
                    for key in {end.address.unmapped, self._names.get(end.address.unmapped), end.qpn} - {None}:
                        by_host[key].append((other, end, peer))
        untied, told = 0, set()
        for failure in failures:
            near = by_host.get(failure.qpn or failure.address or failure.host, ())
            fitting = [other for other, end, peer in near if self._fits(facts, failure, end, peer)]
            untied += not fitting
            for other in fitting:
                other.evidence = words.cited([*other.evidence, self._logged.failures[failure].first])
                if id(other) not in told:
                    told.add(id(other))
                    other.summary += f" {self._opening([failure], f'status {failure.status}')}."
                    other.culprit = other.culprit if other.code != finding.code else finding.culprit or other.culprit
                    if other.code == finding.code and len(fitting) == 1:
                        other.severity, other.confidence = Severity.ERROR, Confidence.PROVED
        # A log's error is never left to a mere warning.
        return not untied and any(id(other) in told and other.severity == Severity.ERROR for other in captured)

    def _fits(self, facts: Facts, failure: Failure, end: End, peer: End) -> bool:
        """Nothing that both know may differ, and both must know the peer."""
        own, far = end.address.unmapped, peer.address.unmapped
        owner = facts.owner(end)
        differences = (
            failure.address and not own.is_lid and failure.address != own,
            failure.qpn and end.qpn and failure.qpn != end.qpn,
            failure.peer_qpn and peer.qpn and failure.peer_qpn != peer.qpn,
            failure.peer_address and failure.peer_address.is_lid == far.is_lid and failure.peer_address != far,
            failure.pid and owner.process and not owner.process.endswith(f"pid {failure.pid}"),
        )
        knows_peer = far == failure.peer_address or self._peer(failure) in (far, self._names.get(far))
        return not any(differences) and (knows_peer or (failure.qpn, failure.peer_qpn) == (end.qpn, peer.qpn))

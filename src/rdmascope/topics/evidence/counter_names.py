"""What the counters of adapters and switch ports count, and which finding each confirms."""

import re
from typing import Literal, NamedTuple

from rdmascope.wire.mad.performance import COUNTER_NAMES, PORT_COUNTERS


class Meaning(NamedTuple):
    noun: str  # one of what is counted, or with a slash also several
    code: str  # the finding that a rise confirms; empty if a rise is no fault
    doc: str
    side: Literal["sender", "receiver", "port"] = "port"  # of the requests, at which it is counted
    minor: bool = False  # a few of them cost nothing


SEQUENCE_NAKS = Meaning(
    "sequence NAK", "packet-loss", "The receiver missed a packet of this host and asked for it again.", "sender"
)
OUT_OF_SEQUENCE = Meaning(
    "out-of-sequence request", "packet-loss", "A request arrived after a gap: a packet was lost or late.", "receiver"
)
TIMEOUTS = Meaning("timeout", "retransmit-timeout", "No ACK came in time, and this host retransmitted.", "sender")
ADAPTIVE_TIMEOUTS = Meaning(
    "adaptive retransmission", "retransmit-timeout", "The adapter's own, shorter timer ran out.", "sender", True
)
RETRIES = Meaning(
    "timeout", "retransmit-timeout", "Soft-RoCE retransmitted, after a timeout or after a sequence NAK.", "sender"
)
LOST_RESPONSES = Meaning("lost response", "response-loss", "A READ or atomic response never came.", "sender")
DUPLICATES = Meaning(
    "duplicate request", "packet-duplicate", "A request came again: its ACK was lost or late.", "receiver", True
)
RNR_RECEIVED = Meaning("RNR NAK", "rnr-nak", "A peer had no receive posted, and this host had to wait.", "sender")
RNR_SENT = Meaning(
    "packet with no receive posted/packets with no receive posted",
    "rnr-nak",
    "A message arrived before this host's application had posted a receive.",
    "receiver",
)
RETRIES_EXCEEDED = Meaning(
    "QP that ran out of retries/QPs that ran out of retries",
    "peer-silent",
    "A QP of this host failed with status 12, as its peer never acknowledged.",
    "sender",
)
RNR_EXCEEDED = Meaning(
    "QP that ran out of RNR retries/QPs that ran out of RNR retries",
    "rnr-exhausted",
    "A QP of this host failed with status 13, as its peer posted no receive.",
    "sender",
)
REMOTE_ACCESS = Meaning("remote access error", "nak-remote-access", "A request failed with status 10.", "sender")
INVALID_REQUEST = Meaning("invalid request", "nak-invalid-request", "A request failed with status 9.", "sender")
CE_MARKS = Meaning("CE-marked packet", "ecn-congestion", "A switch on the way here was congested.", "receiver", True)
CNPS_SENT = Meaning("CNP sent/CNPs sent", "ecn-congestion", "This host told a sender to slow down.", "receiver", True)
CNPS_HANDLED = Meaning("CNP obeyed/CNPs obeyed", "ecn-congestion", "This host slowed down.", "sender", True)
CNPS_IGNORED = Meaning(
    "CNP ignored/CNPs ignored", "ecn-congestion", "Congestion control is off on this port.", "sender", True
)
BAD_ICRCS = Meaning("bad ICRC", "icrc-bad", "A RoCE packet was changed on its way here.", "receiver")
PAUSES_RECEIVED = Meaning(
    "pause frame received/pause frames received", "pfc-pause", "The network stopped this host.", minor=True
)
PAUSES_SENT = Meaning(
    "pause frame sent/pause frames sent",
    "pfc-pause",
    "This host could not keep up, and stopped the switch.",
    minor=True,
)
PAUSE_TIME = Meaning("microsecond of pause/microseconds of pause", "", "How long the priority was paused.")
PAUSE_STORMS = Meaning("pause storm", "pfc-storm", "The adapter was stalled for so long that it stopped pausing.")
LINK_DOWNS = Meaning("link failure", "link-changed", "The link went down.")
EARLIER_LINK = Meaning(
    "packet already marked bad/packets already marked bad", "port-errors", "An earlier link damaged a packet."
)
DISCARDS = Meaning("discarded packet", "port-errors", "The port was congested or down, or had no buffer left.")


def _port_error(noun: str, doc: str, *, minor: bool = False) -> Meaning:
    return Meaning(noun, "port-errors", doc, minor=minor)


_SYMBOLS = _port_error("symbol error", "Bits were damaged on this port's link.", minor=True)

# A counter of PortCounters as perfquery names it, and as the sysfs folder counters/ does.
_PORT_COUNTERS = {
    "SymbolErrorCounter symbol_error": _SYMBOLS,
    "LinkErrorRecoveryCounter link_error_recovery": _port_error("link retraining", "The link retrained and recovered."),
    "LinkDownedCounter link_downed": _port_error("link failure", "The link went down."),
    "PortRcvErrors port_rcv_errors": _port_error("damaged packet", "A packet was damaged on this port's link."),
    "PortRcvRemotePhysicalErrors port_rcv_remote_physical_errors": EARLIER_LINK,
    "PortRcvSwitchRelayErrors port_rcv_switch_relay_errors": _port_error(
        "unroutable packet", "The switch had no route for a packet. Multicast also raises it.", minor=True
    ),
    "PortXmitDiscards port_xmit_discards": DISCARDS,
    "PortXmitConstraintErrors port_xmit_constraint_errors PortRcvConstraintErrors port_rcv_constraint_errors": (
        _port_error("partition violation", "A packet had a P_Key that the port does not allow.")
    ),
    "LocalLinkIntegrityErrors local_link_integrity_errors": _port_error(
        "burst of errors/bursts of errors", "Physical errors passed their threshold."
    ),
    "ExcessiveBufferOverrunErrors excessive_buffer_overrun_errors": _port_error(
        "buffer overrun", "The other end sent more than its credits allow."
    ),
    "VL15Dropped VL15_dropped QP1Dropped": _port_error("dropped MAD", "No buffer was free for a MAD.", minor=True),
    "PortXmitWait port_xmit_wait": Meaning("tick", "", "Data waited for credit. It is congestion, not an error."),
    "PortXmitData port_xmit_data PortRcvData port_rcv_data": Meaning("word", "", "Data, in units of 4 bytes."),
}  # fmt: skip

# By mlx5's name, then those of rxe, bnxt_re and irdma. N stands for a priority.
_ADAPTER_COUNTERS = {
    "packet_seq_err rcvd_seq_err seq_err_naks_rcvd": SEQUENCE_NAKS,
    "out_of_sequence out_of_seq_request oos_drop_count": OUT_OF_SEQUENCE,
    "local_ack_timeout_err to_retransmits": TIMEOUTS,
    "roce_adp_retrans": ADAPTIVE_TIMEOUTS,
    "completer_retry_err": RETRIES,
    "implied_nak_seq_err missing_resp": LOST_RESPONSES,
    "duplicate_request dup_req": DUPLICATES,
    "rnr_nak_retry_err rcvd_rnr_err rnr_naks_rcvd": RNR_RECEIVED,
    "out_of_buffer send_rnr_err rx_out_of_buffer": RNR_SENT,
    "req_transport_retries_exceeded retry_exceeded_err max_retry_exceeded": RETRIES_EXCEEDED,
    "req_rnr_retries_exceeded retry_rnr_exceeded_err": RNR_EXCEEDED,
    "req_remote_access_errors remote_access_err": REMOTE_ACCESS,
    "req_remote_invalid_request remote_invalid_req_err": INVALID_REQUEST,
    "req_cqe_error resp_cqe_error": Meaning(
        "failed completion", "completion-error", "A work request failed, or was flushed as its QP closed.", minor=True
    ),
    "np_ecn_marked_roce_packets RxECNMrkd": CE_MARKS,
    "np_cnp_sent cnpSent": CNPS_SENT,
    "rp_cnp_handled cnpHandled": CNPS_HANDLED,
    "rp_cnp_ignored cnpIgnored": CNPS_IGNORED,
    "rx_icrc_encapsulated": BAD_ICRCS,
    "RetransSegs tcpRetransSegs": Meaning("retransmitted TCP segment", "packet-loss", "iWARP retransmitted.", "sender"),
}

_ETHTOOL_COUNTERS = {
    "rx_crc_errors_phy rx_crc_errors rx_fcs_err_frames": _port_error(
        "CRC error", "A frame was damaged on this port's link."
    ),
    "rx_symbol_err_phy": _port_error("frame with a symbol error/frames with a symbol error", _SYMBOLS.doc),
    "rx_pcs_symbol_err_phy": _SYMBOLS,
    "rx_corrected_bits_phy": Meaning("corrected bit", "", "FEC repaired a bit, and nothing was lost."),
    "rx_discards_phy rx_prioN_discards rx_prioN_buf_discard tx_discards_phy": DISCARDS,
    "rx_oversize_pkts_phy": _port_error("oversized frame", "A frame was longer than this port's MTU."),
    "link_down_events_phy": LINK_DOWNS,
    "rx_prioN_pause": PAUSES_RECEIVED,
    "tx_prioN_pause": PAUSES_SENT,
    "rx_global_pause": PAUSES_RECEIVED._replace(code="link-pause"),
    "tx_global_pause": PAUSES_SENT._replace(code="link-pause"),
    "rx_prioN_pause_duration tx_prioN_pause_duration rx_global_pause_duration tx_global_pause_duration": PAUSE_TIME,
    "tx_pause_storm_error_events": PAUSE_STORMS,
}


def _by_name(table: dict[str, Meaning]) -> dict[str, Meaning]:
    spelt = ((name, meaning) for names, meaning in table.items() for name in names.split())
    return {name.replace("prioN", f"prio{number}"): meaning for name, meaning in spelt for number in range(8)}


RDMA_COUNTERS = _by_name(_PORT_COUNTERS | _ADAPTER_COUNTERS)
ETHTOOL_COUNTERS = _by_name(_ETHTOOL_COUNTERS)  # kept apart: its rx_out_of_buffer is of the Ethernet queues
COUNTERS = ETHTOOL_COUNTERS | RDMA_COUNTERS

_FIELDS = {COUNTER_NAMES[name]: field for name, field in PORT_COUNTERS.named.items() if name in COUNTER_NAMES}
_SQUEEZED = {name.lower().removesuffix("counter"): name for name in _FIELDS}


def ceiling(name: str) -> int | None:
    """The value at which a counter of PortCounters stops, by either of its names."""
    known = _SQUEEZED.get(re.sub("_|counter$", "", name.lower()))
    return (1 << _FIELDS[known].bits) - 1 if known else None

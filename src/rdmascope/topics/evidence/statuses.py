"""The statuses of a work completion, as libibverbs numbers them and as mlx5 adapters report them."""

from typing import NamedTuple


class Status(NamedTuple):
    number: int
    name: str  # in `enum ibv_wc_status`
    words: str  # what `ibv_wc_status_str` gives
    meaning: str
    code: str = "completion-error"  # the finding that it confirms
    syndrome: int | None = None  # of an mlx5 CQE, which UCX prints as `synd`


FLUSHED, RETRY_EXCEEDED = 5, 12

STATUSES = {status.number: status for status in (
    Status(0, "IBV_WC_SUCCESS", "success", "The work request succeeded.", ""),
    Status(1, "IBV_WC_LOC_LEN_ERR", "local length error",
           "A message was longer than the receive buffer, or than the port allows.", syndrome=0x01),
    Status(2, "IBV_WC_LOC_QP_OP_ERR", "local QP operation error",
           "The work request does not fit its QP, such as one with too many scatter entries.", syndrome=0x02),
    Status(3, "IBV_WC_LOC_EEC_OP_ERR", "local EE context operation error",
           "The work request does not fit its reliable datagram context."),
    Status(4, "IBV_WC_LOC_PROT_ERR", "local protection error",
           "A local buffer is not registered for this access, or the adapter cannot reach it.", syndrome=0x04),
    Status(5, "IBV_WC_WR_FLUSH_ERR", "Work Request Flushed Error",
           "The QP had already failed or was being closed. The cause is an earlier error.", syndrome=0x05),
    Status(6, "IBV_WC_MW_BIND_ERR", "memory management operation error",
           "A memory window could not be bound, or a fast registration failed.", syndrome=0x06),
    Status(7, "IBV_WC_BAD_RESP_ERR", "bad response error",
           "The responder answered with an opcode that does not fit the request.", syndrome=0x10),
    Status(8, "IBV_WC_LOC_ACCESS_ERR", "local access error",
           "An incoming WRITE with immediate data hit local memory that does not allow it.", syndrome=0x11),
    Status(9, "IBV_WC_REM_INV_REQ_ERR", "remote invalid request error",
           "The responder refused the request: it is too long, or of a kind that its QP does not allow.",
           "nak-invalid-request", 0x12),
    Status(10, "IBV_WC_REM_ACCESS_ERR", "remote access error",
           "The responder refused the R_Key, the address range or the kind of access.", "nak-remote-access", 0x13),
    Status(11, "IBV_WC_REM_OP_ERR", "remote operation error",
           "The responder could not carry the request out, for a fault of its own.", "nak-remote-operation", 0x14),
    Status(12, "IBV_WC_RETRY_EXC_ERR", "transport retry counter exceeded",
           "No ACK came after every retransmission. The host that logs it is the victim: the peer, or the path to it, "
           "is gone.", "peer-silent", 0x15),
    Status(13, "IBV_WC_RNR_RETRY_EXC_ERR", "RNR retry counter exceeded",
           "The receiver had no receive posted, and the sender ran out of RNR retries.", "rnr-exhausted", 0x16),
    Status(14, "IBV_WC_LOC_RDD_VIOL_ERR", "local RDD violation error",
           "The QP and its reliable datagram context are in different domains."),
    Status(15, "IBV_WC_REM_INV_RD_REQ_ERR", "remote invalid RD request",
           "The responder refused a reliable datagram request."),
    Status(16, "IBV_WC_REM_ABORT_ERR", "aborted error", "The requester aborted the operation.", syndrome=0x22),
    Status(17, "IBV_WC_INV_EECN_ERR", "invalid EE context number", "No such reliable datagram context exists."),
    Status(18, "IBV_WC_INV_EEC_STATE_ERR", "invalid EE context state",
           "The reliable datagram context is in the wrong state."),
    Status(19, "IBV_WC_FATAL_ERR", "fatal error", "The adapter failed."),
    Status(20, "IBV_WC_RESP_TIMEOUT_ERR", "response timeout error", "A management request got no response in time."),
    Status(21, "IBV_WC_GENERAL_ERR", "general error", "An error that has no status of its own."),
)}  # fmt: skip

BY_SYNDROME = {status.syndrome: status for status in STATUSES.values() if status.syndrome}

# mlx5's `vendor err`, with the status that it comes with. The vendor publishes no list.
VENDOR_ERRORS = {0x81: STATUSES[RETRY_EXCEEDED]}

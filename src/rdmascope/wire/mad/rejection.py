"""Why a connection was refused, in plain words."""

from rdmascope.layout import View
from rdmascope.wire.mad import cm

INVALID_SERVICE = 8
STALE_CONNECTION = 10
BY_APPLICATION = 28
SIDR_UNSUPPORTED = 1

NVME_PORT = 4420
_NVME_STATUSES = dict(enumerate((
    "wrong length of connect data", "unknown record format", "invalid queue ID", "invalid send queue size",
    "invalid receive queue size", "no resources", "invalid IRD", "invalid ORD", "invalid controller ID",
), 1))  # fmt: skip


def _no_listener(service: int | None) -> str:
    return f"no listener on {cm.service_words(service)}" if service else "no listener for that service"


def _on(service: int | None) -> str:
    return f" on {cm.service_words(service)}" if service else ""


def rejection_words(reject: View, service: int | None) -> str:
    """`service` is what the REQ asked for, if the capture holds it."""
    reason = reject["reason"]
    if reason == INVALID_SERVICE:
        return _no_listener(service)
    words = cm.REJECT_REASONS.get(reason, f"reason {reason}") + _on(service)
    if reason == BY_APPLICATION and service and cm.service_port(service) == NVME_PORT:
        private = reject.start + cm.REJ["private"].at // 8
        status = int.from_bytes(reject.raw[private + 2 : private + 4], "little")
        if status in _NVME_STATUSES:
            words += f" (NVMe-oF: {_NVME_STATUSES[status]})"
    return words


def sidr_words(status: int, service: int | None) -> str:
    if status == SIDR_UNSUPPORTED:
        return _no_listener(service)
    return cm.SIDR_STATUSES.get(status, f"status {status}") + _on(service)

"""What rules are told of iWARP, beyond the facts that all transports share."""

from typing import NamedTuple


class Rejection(NamedTuple):
    """The example of `Seen.MPA_REJECTED`. That of `Seen.TERMINATE` is the message's first word, or -1."""

    request_frame: int  # 0 if the capture lacks it
    asked_for_markers: bool
    private_data: bytes

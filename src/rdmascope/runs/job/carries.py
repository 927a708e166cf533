"""What a burst is made of."""

from enum import IntEnum


class Carries(IntEnum):
    REQUESTS = 0  # for the first time: the only kind whose moment the sender's program chooses
    RESENDS = 1
    RESPONSES = 2  # to READs

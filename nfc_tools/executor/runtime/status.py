"""How a runtime call fails."""

from enum import IntEnum


class Status(IntEnum):
    """The values of `cudaError_t` that the stand-in gives."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INVALID_CONFIGURATION = 9
    INVALID_PITCH = 12
    INVALID_SYMBOL = 13
    INVALID_COPY_DIRECTION = 21
    MISSING_CONFIGURATION = 52
    INVALID_FUNCTION = 98
    INVALID_DEVICE = 101
    INVALID_HANDLE = 400
    OUT_OF_RESOURCES = 701
    ASSERT = 710
    ALREADY_REGISTERED = 712
    NOT_REGISTERED = 713
    LAUNCH_FAILURE = 719
    COOPERATIVE_TOO_LARGE = 720


class Failure(Exception):
    """A runtime call returns this status."""

    def __init__(self, status: Status) -> None:
        self.status = status

"""Failures that users see as a message and exit status 2, never as a traceback."""


class NfcError(Exception):
    """The job could not be done. The message says what is wrong, and what to do about it."""


class MissingTool(NfcError):
    """A compiler or an extra is not installed: a skip under `check`, and fatal elsewhere."""

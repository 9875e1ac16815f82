"""The error for a picture that cannot be read, kept apart from errors of the code around the reading."""

from cdelib._util import CdelibError


class FrameError(CdelibError):
    def __init__(self, message: str, kind: str = "broken-file") -> None:
        super().__init__(message)
        self.kind = kind

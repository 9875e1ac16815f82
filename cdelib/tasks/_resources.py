"""What the runs of one call share, so that it is made once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cdelib._util import CdelibError

T = TypeVar("T")


class SharedResources:
    """Networks, checked pictures and, one set at a time, activations."""

    def __init__(self) -> None:
        self.warned: set[str] = set()  # messages that the user has seen already
        self._kept: dict[Hashable, Any] = {}
        self._latest: dict[str, tuple[Hashable, Any]] = {}

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._kept:
            try:
                self._kept[key] = make()
            except CdelibError as error:  # so that a sweep tries a dead download once, not once for each run
                self._kept[key] = error
        if isinstance(self._kept[key], CdelibError):
            raise self._kept[key]
        return self._kept[key]

    def latest(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        """For things too large to keep two of."""
        if kind not in self._latest or self._latest[kind][0] != key:
            self._latest.pop(kind, None)
            self._latest[kind] = key, make()
        return self._latest[kind][1]

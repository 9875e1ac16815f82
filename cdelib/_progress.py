"""Progress and remarks, always on standard error so that standard output stays parseable."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_silenced: ContextVar[bool] = ContextVar("silenced", default=False)


def _is_quiet() -> bool:
    return _silenced.get() or os.environ.get("CDELIB_QUIET", "0") not in ("", "0")


@contextmanager
def silenced() -> Iterator[None]:
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)


def say(message: str) -> None:
    if not _is_quiet():
        tqdm.write(message, file=sys.stderr)


def progress(items: Iterable[Any] | None, what: str, *, total: int | None = None, **style: Any) -> tqdm:
    """A text bar, which needs no widgets in a notebook. Short work shows none, and log files get few lines."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        items,
        desc=what,
        total=total,
        file=sys.stderr,
        disable=_is_quiet(),
        delay=1,
        mininterval=0.2 if live else 10,
        **style,
    )

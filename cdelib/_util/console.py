"""Results go to standard output. Progress and remarks go to standard error, so that results stay parseable."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

from cdelib._util.wording import printable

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


def lock_bars_within_this_process() -> None:
    """tqdm's own lock is a system semaphore. A killed process would leak it, and Python would warn."""
    tqdm.set_lock(threading.RLock())


def _is_interactive() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def show(result: object) -> None:
    """Print a command's result, without the escape codes that a user's labels may hold."""
    print(printable(str(result), keep="\t\n"))


def say(message: str) -> None:
    """A remark on standard error, unless cdelib was told to be quiet."""
    if not _is_quiet():
        tell(message)


def tell(message: str) -> None:
    """An error or a warning: always written, and without breaking a progress bar."""
    (tqdm.write if _is_interactive() else print)(printable(message, keep="\t\n"), file=sys.stderr)


class _Log:
    """Turns a bar's redrawing into lines, for a file or a pipe."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def progress(items: Iterable[Any] | None, what: str, *, total: int | None = None, **style: Any) -> tqdm:
    """A text bar, which needs no widgets in a notebook. Short work shows none, and a log gets few lines."""
    place: dict[str, Any] = {"file": sys.stderr, "mininterval": 0.2}
    if not _is_interactive():
        place = {"file": _Log(), "mininterval": 10, "position": 0}
    return tqdm(items, desc=printable(what), total=total, disable=_is_quiet(), delay=1, **place, **style)

"""The one error and the one warning that cdelib addresses to its user."""

import difflib
from collections.abc import Iterable


class CdelibError(ValueError):
    """A problem that the user can fix. The message names its cause and the remedy."""


class CdelibWarning(UserWarning):
    """The work goes on, but its result deserves a second look."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about a misspelt name; empty if nothing is close."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""

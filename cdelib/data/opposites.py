"""Which actions undo each other."""

import re
from collections.abc import Sequence

from cdelib.messages import CdelibError, did_you_mean

Opposites = tuple[tuple[str, str], ...]

# Matched at the start of a name, so that extend_thumb finds fold_thumb.
_KNOWN = (
    ("open", "close"),
    ("turnon", "turnoff"),
    ("switchon", "switchoff"),
    ("clean", "dirty"),
    ("fill", "empty"),
    ("add", "remove"),
    ("push", "pull"),
    ("putin", "takeout"),
    ("puton", "takeoff"),
    ("extend", "fold"),
    ("increase", "decrease"),
    ("attach", "detach"),
    ("", "un"),
)


def resolve_opposites(given: Opposites | None, actions: Sequence[str]) -> Opposites:
    if given is None:
        return _preset(actions)
    named = [action for pair in given for action in pair]
    for action in named:
        if action not in actions:
            raise CdelibError(f"opposites names {action!r}, which is no action here.{did_you_mean(action, actions)}")
        if named.count(action) > 1:
            raise CdelibError(f"opposites names {action!r} twice, but an action has at most one opposite.")
    return given


def _preset(actions: Sequence[str]) -> Opposites:
    free = {re.sub(r"[\s_-]", "", action.casefold()): action for action in sorted(actions)}
    found = []
    for one, other in _KNOWN:
        for name in list(free):
            partner = other + name.removeprefix(one)
            if name.startswith(one) and name in free and partner in free:
                found.append((free.pop(name), free.pop(partner)))
    return tuple(sorted(found))

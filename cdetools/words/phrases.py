"""Actions described in words: a name, and phrases for the state before and the state after."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cdelib.data.tables.labels import comparable_label, label
from cdelib.messages import CdelibError, listed
from cdetools.runs.prediction import NO_CHANGE
from cdetools.shared.yaml import Text, parse_yaml, typed_text

EVERYDAY = Path(__file__).with_name("everyday.yml")
_MOST_PHRASES = 2000
_FORM = "Write an action as `peel: [a whole orange, a peeled orange]`."

State = str | Sequence[str]  # a phrase, or several
GivenActions = str | os.PathLike[str] | Mapping[str, Sequence[State] | Mapping[str, State]]
Actions = dict[str, tuple[tuple[Text, ...], tuple[Text, ...]]]


def read_actions(given: GivenActions) -> Actions:
    """From a YAML file, or from a mapping of each name to (before, after). Either state may be a list of phrases."""
    if not isinstance(given, str | os.PathLike | Mapping):
        raise CdelibError(f"actions must be a YAML file or a dictionary, not {type(given).__name__}. {_FORM}")
    entries = given.items() if isinstance(given, Mapping) else _entries_in(Path(given).expanduser())
    whole = "actions" if isinstance(given, Mapping) else given
    actions: Actions = {}
    first: dict[object, str] = {}
    for name, states in entries:
        place = getattr(name, "place", f"{whole}, at {name!r}")
        if not isinstance(name, str) or comparable_label(name) in ("", comparable_label(NO_CHANGE)):
            raise CdelibError(f"{place}: an action needs a name, as text, and {NO_CHANGE!r} is taken. {_FORM}")
        actions[label(name)] = before, after = _states(states, place)
        wording = tuple(frozenset(comparable_label(phrase) for phrase in state) for state in (before, after))
        if wording[0] == wording[1]:
            raise CdelibError(f"{place}: the phrases for before and after are equal. Say how the two states differ.")
        for key, what in ((comparable_label(name), f"the name {name!r} is"), (wording, "both phrases are")):
            if key in first:
                raise CdelibError(f"{place}: {what} already used ({first[key]}). Change or remove one of the two.")
            first[key] = place
    if len(actions) < 2:
        raise CdelibError(f"{whole} needs at least two actions to choose from. {_FORM}")
    if sum(len(state) for states in actions.values() for state in states) > _MOST_PHRASES:
        raise CdelibError(f"{whole} has more than {_MOST_PHRASES:,} phrases, which is the limit. Remove some.")
    return actions


def _entries_in(path: Path) -> list[tuple[object, object]]:
    """The file maps names to states, or lists mappings that each have a `name`. Either may stand under `actions`."""
    root = parse_yaml(typed_text(path), path, only_text=True)
    root = root["actions"] if isinstance(root, dict) and list(root) == ["actions"] else root
    if isinstance(root, list):
        return [(one.pop("name", None) if isinstance(one, dict) else None, one) for one in root]
    return list(root.items()) if isinstance(root, dict) else []


def _states(given: object, place: str) -> tuple[tuple[Text, ...], tuple[Text, ...]]:
    if isinstance(given, Mapping):
        fields = {str(key).casefold(): state for key, state in given.items()}
        if len(fields) < len(given) or fields.keys() - {"before", "after"}:
            raise CdelibError(f"{place}: an action has one `before` and one `after`, not {listed(list(given))}.")
        given = [fields.get("before"), fields.get("after")]
    if not isinstance(given, list | tuple) or len(given) < 2:
        raise CdelibError(f"{place}: a phrase is missing. An action needs one for before and one for after. {_FORM}")
    if len(given) > 2:
        raise CdelibError(
            f"{place}: there are {len(given)} phrases for two states. Put quotes around one with a comma."
        )
    return _phrases(given[0], "before", place), _phrases(given[1], "after", place)


def _phrases(state: object, side: str, place: str) -> tuple[Text, ...]:
    texts: Sequence[Any] = state if isinstance(state, list | tuple) else [state]
    if not texts or not all(isinstance(text, str) and any(map(str.isalnum, text)) for text in texts):
        raise CdelibError(f"{place}: the phrase for {side} is missing. {_FORM}")
    return tuple(Text(" ".join(label(text).split()), getattr(text, "place", place)) for text in texts)

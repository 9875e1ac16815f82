"""Actions described in words: a name, and phrases for the state before and the state after."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from cdelib.data.tables.delimited import decode, encoding_of
from cdelib.data.tables.labels import comparable_label, label
from cdelib.messages import CdelibError
from cdetools.runs.prediction import NO_CHANGE

EVERYDAY = Path(__file__).with_name("everyday.yml")
_MOST_BYTES, _MOST_PHRASES = 1_000_000, 2000
_FORM = "Write an action as `peel: [a whole orange, a peeled orange]`."


class Phrase(str):
    place = ""  # where it was written, for messages


Actions = dict[str, tuple[tuple[Phrase, ...], tuple[Phrase, ...]]]
_Entry = tuple[str, Any, Any]  # the place, the name, and its phrases as given


def read_actions(given: Any) -> Actions:
    """From a YAML file, or from a mapping of each name to (before, after). Either state may be a list of phrases."""
    if isinstance(given, str | os.PathLike):
        entries, whole = list(_entries_in(Path(given).expanduser())), str(given)
    elif isinstance(given, Mapping):
        entries, whole = [(f"The action {name!r}", name, states) for name, states in given.items()], "actions"
    else:
        raise CdelibError(f"actions must be a YAML file or a dictionary, not {type(given).__name__}. {_FORM}")
    actions: Actions = {}
    first: dict[Any, str] = {}
    for place, name, states in entries:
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


def _states(given: Any, place: str) -> tuple[tuple[Phrase, ...], tuple[Phrase, ...]]:
    if isinstance(given, Mapping):
        if unknown := [key for key in given if key not in ("before", "after")]:
            raise CdelibError(f"{place}: an action has only `before` and `after`, not {unknown[0]!r}.")
        given = [given.get("before"), given.get("after")]
    if not isinstance(given, list | tuple) or len(given) < 2:
        raise CdelibError(f"{place}: a phrase is missing. An action needs one for before and one for after. {_FORM}")
    if len(given) > 2:
        raise CdelibError(
            f"{place}: there are {len(given)} phrases for two states. Put quotes around one with a comma."
        )
    states = []
    for side, state in zip(("before", "after"), given, strict=True):
        texts = state if isinstance(state, list | tuple) else [state]
        if not texts or not all(isinstance(text, str) and any(map(str.isalnum, text)) for text in texts):
            raise CdelibError(f"{place}: the phrase for {side} is missing. {_FORM}")
        states.append(tuple(Phrase(" ".join(label(text).split())) for text in texts))
        for phrase, text in zip(states[-1], texts, strict=True):
            phrase.place = getattr(text, "place", place)
    return states[0], states[1]


def _entries_in(path: Path) -> Iterator[_Entry]:
    """Read node by node, so that lines are known, repeated names show, and `on` or `007` stays text."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise CdelibError(f"{path} is larger than 1 MB, the limit for a file of actions. Check the path.")
        root = yaml.compose(decode(content, encoding_of(content), path).rstrip("\x1a"), yaml.BaseLoader)
    except OSError as error:
        raise CdelibError(f"Cannot read the actions {path}: {error.strerror}. Check the path.") from error
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", "it is no text")
        raise CdelibError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {cause}. {_FORM}") from error

    def place(node: Any) -> str:
        return f"{path}, line {node.start_mark.line + 1}"

    def plain(node: Any, depth: int = 0) -> Any:
        if isinstance(node, yaml.ScalarNode):
            phrase = Phrase("" if node.value in ("~", "null") and not node.style else node.value)
            phrase.place = place(node)
            return phrase
        if depth > 1:
            return None
        if isinstance(node, yaml.SequenceNode):
            return [plain(member, depth + 1) for member in node.value]
        fields = {str(key.value).casefold(): plain(member, depth + 1) for key, member in node.value}
        if len(fields) < len(node.value):
            raise CdelibError(f"{place(node)}: an action has a field twice. Remove one.")
        return fields

    if isinstance(root, yaml.MappingNode) and [key.value for key, _ in root.value] == ["actions"]:
        root = root.value[0][1]
    if isinstance(root, yaml.MappingNode):
        yield from ((place(key), plain(key), plain(states)) for key, states in root.value)
    elif isinstance(root, yaml.SequenceNode):
        for node in root.value:
            fields = plain(node)
            yield place(node), fields.pop("name", None) if isinstance(fields, dict) else None, fields

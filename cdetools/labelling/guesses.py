"""Guessing a pair's action, object and split from its folders and its name."""

import re
from collections import Counter

from cdelib.data.tables.labels import SPLITS, Words, split_label, words_in
from cdelib.messages import CdelibError, counted

# These only tell the action from the object where a path names both. Any other word can be an action too.
_VERBS = {
    *("add", "bend", "break", "clean", "close", "cover", "cut", "dirty", "empty", "extend", "fill", "flip"),
    *("fold", "insert", "lift", "lock", "move", "open", "peel", "pick", "place", "pour", "press", "pull"),
    *("push", "put", "remove", "rotate", "slice", "stack", "switch", "turn", "turnoff", "turnon"),
    *("uncover", "unfold", "unlock", "unplug", "unstack", "wash", "wipe"),
}
_PARTICLES = {"on", "off", "in", "out", "up", "down"}
_SAYS_NOTHING = {
    *("and", "clip", "clips", "data", "dataset", "dcim", "dsc", "dscn", "example", "frame", "frames", "image"),
    *("images", "img", "imgs", "pair", "pairs", "photo", "photos", "pic", "pics", "picture", "pictures", "pxl"),
    *("sample", "scene", "t", "vid", "video", "videos", "before", "after"),
}  # fmt: skip
Place = tuple[tuple[str, ...], Words]  # a pair's folders, and the words of its name


def named_labels(places: list[Place], levels: str) -> list[dict[str, str]]:
    """`levels`, such as `tool/object/action`, names a column for each folder from the top. `_` skips one."""
    names = [name.strip() for name in re.split(r"[/\\,]", levels.strip("/\\ "))]
    names = [name.lower() if name.lower() in ("action", "object", "group", "split") else name for name in names]
    used = [name for name in names if name != "_"]
    if not all(names) or len(set(used)) < len(used) or {"before", "after", "video"} & {n.lower() for n in used}:
        raise CdelibError(
            f"--levels cannot be {levels!r}. Name each folder once, as in tool/object/action; _ skips one."
        )
    if shallow := [folders for folders, _ in places if len(folders) < len(names)]:
        raise CdelibError(
            f"--levels names {counted(len(names), 'folder')}, but a pair lies in only {len(shallow[0])}: "
            f"{'/'.join(shallow[0]) or '.'}. Name fewer, or move the pair."
        )
    return [{n: folder for n, folder in zip(names, folders, strict=False) if n != "_"} for folders, _ in places]


def guess_labels(places: list[Place]) -> list[dict[str, str]]:
    """For each pair, those of action, object and split that its path suggests."""
    splits = [[split_label(f) for f in folders if split_label(f) in SPLITS] for folders, _ in places]
    paths = [
        [f for f in folders if split_label(f) not in SPLITS and (_telling(words_in(f)) or f.isdecimal())]
        for folders, _ in places
    ]
    while min(map(len, paths), default=0) > 2 and len({path[0] for path in paths}) == 1 and not _has_verb(paths[0][0]):
        paths = [path[1:] for path in paths]  # a folder that holds everything labels nothing
    # One level serves all pairs: that where most have a verb. Otherwise a tool named `press` would be an action.
    votes = Counter(at for path in paths for at, folder in enumerate(path) if _has_verb(folder))
    level = max(sorted(votes), key=votes.__getitem__) if votes else None
    guesses = [_guess(path, name, level) for path, (_, name) in zip(paths, places, strict=True)]
    # A name without a known verb is taken for an action only if names recur, as labels do and titles do not.
    names = [guess["name"] for guess in guesses if "name" in guess]
    recurring = 1 < len(set(names)) <= len(names) / 2
    for guess, split in zip(guesses, splits, strict=True):
        if (name := guess.pop("name", "")) and recurring:
            guess["action"] = name
        guess |= {"split": split[-1]} if split else {}
    return guesses


def _guess(folders: list[str], name: Words, level: int | None) -> dict[str, str]:
    verb, rest = _verb_and_rest(_telling(name))
    if level is None and folders and not verb:
        level = 0
    if level is not None and level < len(folders):
        guess, others = {"action": folders[level]}, folders[:level][-1:] + folders[level + 1 :]
    else:
        guess, others = {"action": verb} if verb else {"name": rest} if rest else {}, folders
    if noun := (others[0] if others else rest if verb else ""):
        guess["object"] = noun
    return guess


def _has_verb(folder: str) -> bool:
    return not _VERBS.isdisjoint(words_in(folder))


def _telling(name: Words) -> Words:
    return tuple(word for word in name if word not in _SAYS_NOTHING and not word.isdecimal())


def _verb_and_rest(name: Words) -> tuple[str, str]:
    at = next((at for at, word in enumerate(name) if word in _VERBS), None)
    if at is None:
        return "", "_".join(name)
    end = at + 2 if _PARTICLES & set(name[at + 1 : at + 2]) else at + 1
    return "_".join(name[at:end]), "_".join(name[:at] + name[end:])

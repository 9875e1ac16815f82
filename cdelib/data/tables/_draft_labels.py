"""Guessing a pair's action, object and split from its folders and its name."""

from cdelib.data.tables._draft_matching import Words, words
from cdelib.data.tables._labels import SPLITS, split_label

# These only tell the action from the object where a path names both. Any other word can be an action too.
_VERBS = {
    *("add", "bend", "break", "clean", "close", "cover", "cut", "dirty", "empty", "extend", "fill", "flip"),
    *("fold", "insert", "lift", "lock", "move", "open", "peel", "pick", "place", "pour", "press", "pull"),
    *("push", "put", "remove", "rotate", "slice", "stack", "switch", "turn", "turnoff", "turnon"),
    *("uncover", "unfold", "unlock", "unplug", "unstack", "wash", "wipe"),
}
_PARTICLES = {"on", "off", "in", "out", "up", "down"}
_SAYS_NOTHING = {
    *(
        "and",
        "clip",
        "clips",
        "data",
        "dataset",
        "dcim",
        "dsc",
        "dscn",
        "example",
        "frame",
        "frames",
        "image",
    ),
    *(
        "images",
        "img",
        "imgs",
        "pair",
        "pairs",
        "photo",
        "photos",
        "pic",
        "pics",
        "picture",
        "pictures",
        "pxl",
    ),
    *("sample", "scene", "t", "vid", "video", "videos", "before", "after"),
}


def guess_labels(places: list[tuple[tuple[str, ...], Words]]) -> list[dict[str, str]]:
    """For each pair's (folders, words of its name), those of action, object and split that they suggest."""
    guesses = [_guess(folders, name) for folders, name in places]
    # A name without a known verb is taken for an action only if names recur, as labels do and titles do not.
    names = [guess["name"] for guess in guesses if "name" in guess]
    recurring = 1 < len(set(names)) <= len(names) / 2
    for guess in guesses:
        if (name := guess.pop("name", "")) and recurring:
            guess["action"] = name
    return guesses


def _guess(folders: tuple[str, ...], name: Words) -> dict[str, str]:
    guess = {}
    levels = []
    for folder in folders:
        if split_label(folder) in SPLITS:
            guess["split"] = split_label(folder)
        elif _telling(words(folder)) or folder.isdecimal():
            levels.append(folder)
    verb, rest = _verb_and_rest(_telling(name))
    action = next((level for level in levels if _VERBS & set(words(level))), "")
    if action or (levels and not verb):
        action = action or levels[0]
        levels.remove(action)
        guess["action"] = action
    elif verb:
        guess["action"] = verb
    elif rest:
        guess["name"] = rest
    if thing := (levels[0] if levels else rest if verb else ""):
        guess["object"] = thing
    return guess


def _telling(name: Words) -> Words:
    return tuple(word for word in name if word not in _SAYS_NOTHING and not word.isdecimal())


def _verb_and_rest(name: Words) -> tuple[str, str]:
    at = next((at for at, word in enumerate(name) if word in _VERBS), None)
    if at is None:
        return "", "_".join(name)
    end = at + 2 if _PARTICLES & set(name[at + 1 : at + 2]) else at + 1
    return "_".join(name[at:end]), "_".join(name[:at] + name[end:])

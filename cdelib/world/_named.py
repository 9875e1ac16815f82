"""The standard worlds, which are rendered into the cache on first use."""

import re
from pathlib import Path

from cdelib._cache_folder import cache_folder
from cdelib._errors import CdelibError, did_you_mean
from cdelib.world._folder import TABLE, claimed, complete, note_finished, write_table
from cdelib.world._settings import SCENES, VERSION, Settings

NAMES = tuple(f"world-{scene}" for scene in SCENES)
PAIRS = 2000


def is_world_name(text: str) -> bool:
    """Also true if the count after the colon is malformed, so that `named_world` can explain it."""
    return isinstance(text, str) and text.partition(":")[0] in NAMES


def named_world(name: str) -> Path:
    """The pair table of `world-single`, say, or of its first 300 pairs for `world-single:300`."""
    base, colon, count = name.partition(":")
    if base not in NAMES:
        raise CdelibError(f"There is no world {base!r}.{did_you_mean(base, NAMES)} Choose from {', '.join(NAMES)}.")
    if colon and not re.fullmatch("0*[1-9][0-9]{0,8}", count):
        raise CdelibError(f"{name!r} needs a number of pairs after the colon, as in {base}:300.")
    pairs, settings = int(count) if colon else PAIRS, Settings(base.removeprefix("world-"))
    folder = cache_folder() / "worlds" / f"{base}-v{VERSION}"
    with claimed(folder, settings) as finished:
        rows = complete(folder, settings, pairs, workers=None, thorough=False)
        if pairs > finished:
            note_finished(folder, settings, pairs)
        return write_table(folder / (TABLE if pairs == PAIRS else f"pairs-{pairs}.csv"), rows)

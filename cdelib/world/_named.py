"""The standard worlds, which are rendered into the cache on first use."""

import re
from pathlib import Path

from cdelib._util import CdelibError, atomic_write, cache_folder, did_you_mean
from cdelib.world._folder import TABLE, locked_folder, render_missing, table_csv, write_manifest
from cdelib.world._settings import SCENES, VERSION, Settings

WORLD_NAMES = tuple(f"world-{scene}" for scene in SCENES)
WORLD_PAIRS = 2000


def is_world_name(text: str) -> bool:
    """Also true if the count after the colon is malformed, so that `named_world` can explain it."""
    return isinstance(text, str) and text.partition(":")[0] in WORLD_NAMES


def named_world(name: str) -> Path:
    """The pair table of `world-single`, say, or of its first 300 pairs for `world-single:300`."""
    base, colon, count = name.partition(":")
    if base not in WORLD_NAMES:
        raise CdelibError(
            f"There is no world {base!r}.{did_you_mean(base, WORLD_NAMES)} Choose from {', '.join(WORLD_NAMES)}."
        )
    if colon and not re.fullmatch("0*[1-9][0-9]{0,8}", count):
        raise CdelibError(f"{name!r} needs a number of pairs after the colon, as in {base}:300.")
    pairs, settings = int(count) if colon else WORLD_PAIRS, Settings(base.removeprefix("world-"))
    folder = cache_folder() / "worlds" / f"{base}-v{VERSION}"
    with locked_folder(folder, settings) as finished:
        rows = render_missing(folder, settings, pairs, workers=None, verify_checksums=False)
        if pairs > finished:
            write_manifest(folder, settings, pairs)
        table, content = folder / (TABLE if pairs == WORLD_PAIRS else f"pairs-{pairs}.csv"), table_csv(rows)
        if not table.is_file() or table.read_bytes() != content:  # a name must always mean the same data
            with atomic_write(table) as scratch:
                scratch.write_bytes(content)
        return table

"""The world's public entry."""

import os
from pathlib import Path

from cdelib._util import CdelibError, say
from cdelib.world._folder import TABLE, complete, locked_folder, note_finished, write_table
from cdelib.world._settings import checked, whole_number


def render(
    out: str | os.PathLike[str],
    *,
    scene: str = "single",
    pairs: int = 500,
    seed: int = 0,
    size: int = 224,
    steps: int = 1,
    strength: float = 1.0,
    workers: int | None = None,
) -> Path:
    """Render before and after images into the folder `out`, and return the path of its pair table.

    Calling this again resumes, extends or repairs the folder. It never shortens the table.

    Args:
        out: A new or empty folder, or one rendered before with the same settings.
        scene: "single" is framed on the object. "multi" is a cluttered room. "moving" adds camera motion,
            a change of light and a passer-by.
        pairs: How many pairs. A larger set begins with the smaller one.
        seed: The same seed gives the same data.
        size: The images' width and height in pixels.
        steps: How many actions follow one another in each scene.
        strength: How much "moving" moves, from 0 (not at all) to 3.
        workers: How many processes render; by default one for each core. It does not affect the data.
    """
    if not isinstance(out, str | os.PathLike) or out == "":
        raise CdelibError(f"out cannot be {out!r}. Name a folder for the world.")
    settings = checked(scene, seed, size, steps, strength)
    pairs = whole_number("pairs", pairs, 1)
    workers = None if workers is None else whole_number("workers", workers, 1)
    folder = Path(out).expanduser()
    with locked_folder(folder, settings) as finished:
        if finished > pairs:
            say(f"{folder} keeps all of its {finished:,} pairs. You asked for the first {pairs:,}.")
        rows = complete(folder, settings, max(pairs, finished), workers, thorough=True)
        note_finished(folder, settings, len(rows))
        return write_table(folder / TABLE, rows)

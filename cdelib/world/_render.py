"""The world's public entry."""

import os
from pathlib import Path

from cdelib._util import CdelibError, Output, say
from cdelib.world._folder import TABLE, locked_folder, render_missing, table_csv, write_manifest
from cdelib.world._settings import validated_settings, whole_number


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
    overwrite: bool = False,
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
        overwrite: Replace the table even if it was edited.
    """
    if not isinstance(out, str | os.PathLike) or out in ("", "-"):
        raise CdelibError(f"out cannot be {out!r}. Name a folder for the world.")
    settings = validated_settings(scene, seed, size, steps, strength)
    pairs = whole_number("pairs", pairs, 1)
    workers = None if workers is None else whole_number("workers", workers, 1)
    folder = Path(out).expanduser()
    with locked_folder(folder, settings) as finished:
        if finished > pairs:
            say(f"{folder} keeps all of its {finished:,} pairs. You asked for the first {pairs:,}.")
        table = folder / TABLE
        # The scenes' records give the table as it was last written, so an edit is found before any new scene.
        rows = render_missing(folder, settings, finished, workers, verify_checksums=True)
        if not overwrite:
            Output(table, "world").check(table_csv(rows) if rows else b"")
        rows = render_missing(folder, settings, max(pairs, finished), workers, verify_checksums=False)
        Output(table, "world", overwrite=True).write(table_csv(rows))
        write_manifest(folder, settings, len(rows))
        return table

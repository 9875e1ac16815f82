"""A world's folder: claiming it, filling in what it lacks, and writing its table."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cdelib._util import PARTIAL_SUFFIX, CdelibError, atomic_write, cannot_write, read_json, say, write_json
from cdelib.world._pool import render_scenes
from cdelib.world._records import SUBFOLDERS, Row, finished_rows
from cdelib.world._settings import Settings

TABLE = "pairs.csv"
MANIFEST = "world.json"
_LOCK = ".lock"


def _check_is_ours(folder: Path, settings: Settings) -> dict[str, Any]:
    """The folder's manifest; empty if the folder is new."""
    if folder.exists() and not folder.is_dir():
        raise CdelibError(f"{folder} is a file. Name a new or empty folder for the world.")
    # Listed once: another process may be creating the manifest and the images at this moment.
    names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    if MANIFEST not in names:
        theirs = [name for name in names if name not in (_LOCK, ".DS_Store") and not name.endswith(PARTIAL_SUFFIX)]
        if theirs:
            raise CdelibError(
                f"{folder} holds other files, such as {theirs[0]}. Name a new or empty folder for the world."
            )
        return {}
    found = read_json(folder / MANIFEST)
    found = found if isinstance(found, dict) else {}
    differences = [
        f"{name} {found.get(name)!r}, not {value!r}"
        for name, value in settings.identity().items()
        if found.get(name) != value
    ]
    if differences:
        raise CdelibError(
            f"{folder} holds a world rendered with {'; '.join(differences)}. "
            "Name another folder, or delete this one first."
        )
    return found


@contextmanager
def locked_folder(folder: Path, settings: Settings) -> Iterator[int]:
    """Hold the folder against other processes, and yield the number of pairs that it has finished before."""
    lock = FileLock(folder / _LOCK)
    try:
        _check_is_ours(folder, settings)  # before the lock file can litter a folder that is not ours
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            say(f"Waiting for another process that is rendering {folder}.")
            lock.acquire()
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        manifest = _check_is_ours(folder, settings)
        if not manifest:
            note_finished(folder, settings, 0)
        yield manifest["pairs"] if isinstance(manifest.get("pairs"), int) else 0
    finally:
        lock.release()


def note_finished(folder: Path, settings: Settings, pairs: int) -> None:
    write_json(folder / MANIFEST, settings.identity() | {"pairs": pairs})


def _remove_scraps(folder: Path) -> None:
    """Delete the half-written files that a kill left behind."""
    for place in (folder, *(folder / name for name in SUBFOLDERS)):
        for scrap in place.glob(f".*{PARTIAL_SUFFIX}"):
            scrap.unlink(missing_ok=True)


def complete(folder: Path, settings: Settings, pairs: int, workers: int | None, thorough: bool) -> list[Row]:
    """The first `pairs` rows, after rendering every scene of theirs that is missing or damaged."""
    scenes = [finished_rows(folder, number, thorough) for number in range(-(-pairs // settings.steps))]
    if missing := [number for number, rows in enumerate(scenes) if not rows]:
        _remove_scraps(folder)
        say(f"Rendering {len(missing):,} of {len(scenes):,} scenes into {folder}.")
        render_scenes(folder, settings, missing, workers)
    table: list[Row] = []
    for number, rows in enumerate(scenes):
        rows = rows or finished_rows(folder, number, thorough=False)
        if not rows:
            raise CdelibError(f"Files vanished from {folder} while it was being rendered. Run this again.")
        table += rows
    return table[:pairs]


def write_table(path: Path, rows: list[Row]) -> Path:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    content = text.getvalue().encode()
    if not path.is_file() or path.read_bytes() != content:
        with atomic_write(path) as scratch:
            scratch.write_bytes(content)
    return path

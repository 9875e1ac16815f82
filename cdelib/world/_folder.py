"""A world's folder: locking it, rendering the scenes that it lacks, and its table."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cdelib._util import PARTIAL_SUFFIX, CdelibError, cannot_write, read_json, say, write_json
from cdelib.world._pool import render_scenes
from cdelib.world._records import SUBFOLDERS, Row, finished_rows
from cdelib.world._settings import Settings

TABLE = "pairs.csv"
MANIFEST = "world.json"
_LOCK = ".lock"


def _matching_manifest(folder: Path, settings: Settings) -> dict[str, Any]:
    """The folder's manifest; empty if the folder is new. Other files or other settings are refused."""
    if folder.exists() and not folder.is_dir():
        raise CdelibError(f"{folder} is a file. Name a new or empty folder for the world.")
    # Listed once: another process may be creating the manifest and the images at this moment.
    names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    if MANIFEST not in names:
        others = [name for name in names if name not in (_LOCK, ".DS_Store") and not name.endswith(PARTIAL_SUFFIX)]
        if others:
            raise CdelibError(
                f"{folder} holds other files, such as {others[0]}. Name a new or empty folder for the world."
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
        _matching_manifest(folder, settings)  # before the lock file can litter a folder that is not ours
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            say(f"Waiting for another process that is rendering {folder}.")
            lock.acquire()
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        manifest = _matching_manifest(folder, settings)
        if not manifest:
            write_manifest(folder, settings, 0)
        yield manifest["pairs"] if isinstance(manifest.get("pairs"), int) else 0
    finally:
        lock.release()


def write_manifest(folder: Path, settings: Settings, pairs: int) -> None:
    write_json(folder / MANIFEST, settings.identity() | {"pairs": pairs})


def _remove_partial_files(folder: Path) -> None:
    """Delete the half-written files that a kill left behind."""
    for place in (folder, *(folder / name for name in SUBFOLDERS)):
        for partial in place.glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink(missing_ok=True)


def render_missing(
    folder: Path, settings: Settings, pairs: int, workers: int | None, verify_checksums: bool
) -> list[Row]:
    """The first `pairs` rows, after rendering every scene of others that is missing or damaged."""
    scenes = [finished_rows(folder, number, verify_checksums) for number in range(-(-pairs // settings.steps))]
    if missing := [number for number, rows in enumerate(scenes) if not rows]:
        _remove_partial_files(folder)
        say(f"Rendering {len(missing):,} of {len(scenes):,} scenes into {folder}.")
        render_scenes(folder, settings, missing, workers)
    table: list[Row] = []
    for number, rows in enumerate(scenes):
        rows = rows or finished_rows(folder, number, verify_checksums=False)
        if not rows:
            raise CdelibError(f"Files vanished from {folder} while it was being rendered. Run this again.")
        table += rows
    return table[:pairs]


def table_csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()

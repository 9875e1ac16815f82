"""Writing scenes to a folder from worker processes, each with a record of its rows and its images' checksums.

loky starts fresh interpreters. They neither fork a parent that has loaded torch nor run the caller's script
again, and Mitsuba's global settings stay out of the caller's process.
"""

import json
import multiprocessing
import os
import re
import signal
import threading
import zlib
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from cdeworld.settings import Settings

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    # Otherwise glibc returns each large array to the system, and fetching it again takes a tenth of the time.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "PYTHONSAFEPATH": "1",  # a user's random.py in the current folder must not be imported
}

Row = dict[str, Any]


class RenderError(RuntimeError):
    """The message names the cause and the remedy."""


def render_scenes(
    folder: Path, settings: Settings, numbers: Sequence[int], workers: int | None
) -> Generator[int, None, None]:
    """Yields the number of pairs of each scene as it is finished."""
    if multiprocessing.current_process().daemon:  # such as a DataLoader's worker, which may not start processes
        return (_render_scene(folder, settings, number) for number in numbers)
    return _render_in_workers(folder, settings, numbers, workers)


def _render_in_workers(
    folder: Path, settings: Settings, numbers: Sequence[int], workers: int | None
) -> Generator[int, None, None]:
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    reader, writer = multiprocessing.Pipe(duplex=False)
    count = min(workers or cpu_count(), len(numbers))
    pool = ProcessPoolExecutor(count, initializer=_start_worker, initargs=(reader,), env=_ENVIRONMENT)
    try:
        for done in as_completed([pool.submit(_render_scene, folder, settings, number) for number in numbers]):
            yield done.result()
        pool.shutdown()
    except BrokenExecutor as error:
        status = "".join(f" with status {code}" for code in re.findall(r"\((-?\d+)\)", str(error))[:1])
        raise RenderError(
            f"A rendering process stopped{status}. Run this again to resume, with fewer workers if memory is short."
        ) from error
    finally:
        writer.close()  # after an error or Ctrl-C, this ends the workers at once
        pool.shutdown()
        reader.close()


def _start_worker(parent: Connection) -> None:
    def exit_when_the_pipe_closes() -> None:
        with suppress(EOFError, OSError):
            parent.recv_bytes()
        os._exit(1)

    threading.Thread(target=exit_when_the_pipe_closes, daemon=True).start()  # loky's workers outlive a killed parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(2, 1)  # Mitsuba logs to standard output


def _render_scene(folder: Path, settings: Settings, number: int) -> int:
    """Returns the number of pairs."""
    try:
        from cdeworld.export import export_scene

        save_scene(folder, number, *export_scene(settings, number))
    except ImportError as error:
        raise RenderError(f"Cannot load the renderer: {error}. Try `pip install --force-reinstall mitsuba`.") from error
    return settings.steps


def _record_path(folder: Path, number: int) -> Path:
    return folder / "records" / f"{number:06}.json"


def save_scene(folder: Path, number: int, rows: list[Row], files: Mapping[str, bytes]) -> None:
    """The record is written last, so a scene that has one is complete."""
    checksums = {name: [len(content), zlib.crc32(content)] for name, content in files.items()}
    record = json.dumps({"rows": rows, "files": checksums}).encode()
    _record_path(folder, number).unlink(missing_ok=True)
    for path, content in {
        **{folder / name: files[name] for name in files},
        _record_path(folder, number): record,
    }.items():
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)  # it may be a link to another world's file
        path.write_bytes(content)


def finished_rows(folder: Path, number: int, verify_checksums: bool) -> list[Row] | None:
    """The scene's rows, or None if any of its files is missing or damaged.

    Unless `verify_checksums`, an image of the right length that is no newer than its record is trusted unread.
    """
    path = _record_path(folder, number)
    try:
        record, written = json.loads(path.read_bytes()), path.stat().st_mtime_ns
        for name, (length, checksum) in record["files"].items():
            status = os.stat(f"{folder}/{name}")  # noqa: PTH116 (a Path for each file doubles the time)
            if status.st_size != length:
                return None
            if (verify_checksums or status.st_mtime_ns > written) and zlib.crc32(
                (folder / name).read_bytes()
            ) != checksum:
                return None
        return record["rows"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None

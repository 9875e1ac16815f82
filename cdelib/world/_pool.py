"""Spreading scenes over worker processes.

loky starts fresh interpreters. They neither fork a parent that has loaded torch nor run the caller's script
again, and Mitsuba's global settings stay out of the caller's process.
"""

import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from cdelib._util import CdelibError, progress
from cdelib.world._records import save_scene
from cdelib.world._settings import Settings

_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    # Otherwise glibc returns each large array to the system, and fetching it again takes a tenth of the time.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "PYTHONSAFEPATH": "1",  # a user's random.py in the current folder must not be imported
}


def render_scenes(folder: Path, settings: Settings, numbers: Sequence[int], workers: int | None) -> None:
    if multiprocessing.current_process().daemon:  # such as a DataLoader's worker, which may not start processes
        scenes = (_render_scene(folder, settings, number) for number in numbers)
    else:
        scenes = _render_in_workers(folder, settings, numbers, workers)
    total = len(numbers) * settings.steps
    with closing(scenes), progress(None, f"Rendering {settings.scene}", total=total, unit="pair") as bar:
        for pairs in scenes:
            bar.update(pairs)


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
        raise CdelibError(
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
        from cdelib.world._export import export_scene

        save_scene(folder, number, *export_scene(settings, number))
    except ImportError as error:
        raise CdelibError(f"Cannot load the renderer: {error}. Try `pip install --force-reinstall mitsuba`.") from error
    return settings.steps

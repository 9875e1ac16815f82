"""Spreading scenes over worker processes.

The workers are fresh interpreters. Unlike multiprocessing's they neither fork a parent that has loaded
torch nor run the caller's script again, and Mitsuba's global settings stay out of the caller's process.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from queue import SimpleQueue
from typing import IO

from cdelib._util import CdelibError, progress
from cdelib.world._settings import Settings

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    def __init__(self, process: subprocess.Popen, log: IO[bytes]) -> None:
        self._process, self._log = process, log

    def run(self, job: dict) -> None:
        process = self._process
        assert process.stdin
        assert process.stdout
        with suppress(OSError):  # a dead worker is noticed below, by its silence
            process.stdin.write(json.dumps(job).encode() + b"\n")
        if not (line := process.stdout.readline()).endswith(b"\n"):
            status = process.wait()
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace")[-1000:]
            raise CdelibError(
                f"A rendering process stopped with status {status}. Run this again to resume, "
                f"with fewer workers if memory is short.\n{last_words}".strip()
            )
        answer = json.loads(line)
        if "problem" in answer:
            raise CdelibError(answer["problem"])
        if "bug" in answer:
            raise RuntimeError(f"Rendering scene {job['number']} failed:\n{answer['bug']}")


@contextmanager
def _started_worker() -> Iterator[_Worker]:
    environment = os.environ | dict.fromkeys(_THREAD_LIMITS, "1")
    # Otherwise glibc returns each large array to the system, and fetching it again takes a tenth of the time.
    environment |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
    # The worker imports from where this process does, and with -P not from whatever folder it starts in.
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), *map(str, filter(None, sys.path))])
    command, pipe = [sys.executable, "-P", "-m", "cdelib.world._worker"], subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=log, env=environment) as process,
    ):
        yield _Worker(process, log)


def render_scenes(folder: Path, settings: Settings, numbers: Sequence[int], workers: int) -> None:
    idle: SimpleQueue[_Worker] = SimpleQueue()

    def render_one(number: int) -> None:
        worker = idle.get()
        try:
            worker.run({"folder": str(folder), "settings": asdict(settings), "number": number})
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        workers = min(workers, len(numbers))
        for _ in range(workers):
            idle.put(stack.enter_context(_started_worker()))
        threads = ThreadPoolExecutor(workers)
        stack.callback(threads.shutdown, cancel_futures=True)
        total = len(numbers) * settings.steps
        bar = stack.enter_context(progress(None, f"Rendering {settings.scene}", total=total, unit="pair"))
        for done in as_completed([threads.submit(render_one, number) for number in numbers]):
            done.result()
            bar.update(settings.steps)

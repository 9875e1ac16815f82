"""A process that renders scenes: a job on each line of its input, an answer on each line of its output.

It ends with its input, so it cannot outlive its parent by more than one scene.
"""

import json
import os
import signal
import sys
import traceback
from pathlib import Path

from cdelib._util import CdelibError
from cdelib.world._records import save_scene
from cdelib.world._settings import Settings


def _answer(job: dict) -> dict[str, str]:
    try:
        from cdelib.world._export import export_scene  # here, so that a broken install is reported

        save_scene(Path(job["folder"]), job["number"], *export_scene(Settings(**job["settings"]), job["number"]))
    except CdelibError as error:
        return {"problem": str(error)}
    except ImportError as error:
        return {"problem": f"Cannot load the renderer: {error}. Try `pip install --force-reinstall mitsuba`."}
    except Exception:
        return {"bug": traceback.format_exc()}
    return {}


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    # Mitsuba logs to standard output, which must not mix with the answers.
    answers = os.dup(1)
    os.dup2(2, 1)
    for line in sys.stdin:
        try:
            os.write(answers, json.dumps(_answer(json.loads(line))).encode() + b"\n")
        except OSError:  # the parent is gone
            return


if __name__ == "__main__":
    serve()

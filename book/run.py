"""Run the notebooks and store their outputs: `python -m book.run {outputs,retrain,paper} ...`."""

import argparse
import functools
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml

import cdelib
from cdelib.cli import main as command

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
KERNEL_DID_NOT_START = "Kernel died before replying"  # now and then, one of its ports is taken first
_ECHO_ONCE = "--IPKernelApp.capture_fd_output=False"  # or a worker's lines come both directly and through papermill
_MIN_SCORE = 0.45  # the paper's threshold for Grounding DINO


def execute(name: str, parameters: dict[str, Any], *, keep: Path | None = None) -> None:
    """With `keep`, the run is quiet and its outputs are stored there."""
    print(f"Running {name}.", file=sys.stderr)
    os.environ.update(CDELIB_BOOK=str(ROOT), CDELIB_QUIET="1" if keep else "0")
    source = ROOT / "notebooks" / f"{name}.ipynb"
    options = {"progress_bar": False, "stderr_file": sys.stderr, "extra_arguments": [_ECHO_ONCE]}
    run = functools.partial(papermill.execute_notebook, source, None, parameters, **options)
    try:
        notebook = run()
    except RuntimeError as error:
        if KERNEL_DID_NOT_START not in str(error):
            raise
        notebook = run()
    if keep:
        nbformat.write(_tidied(notebook), keep)


def _tidied(notebook: Any) -> Any:
    """Without times, paths and whatever else differs between two equal runs."""
    notebook.metadata = {name: notebook.metadata[name] for name in ("kernelspec", "language_info")}
    notebook.metadata["language_info"] = {"name": "python", "pygments_lexer": "ipython3"}
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {name: value for name, value in cell.metadata.items() if name in ("tags", "mystnb") and value}
        tags = cell.metadata.get("tags", [])
        if "remove-output" in tags:
            cell.outputs = []
        if "injected-parameters" in tags:  # it names the user's folders
            cell.source = "# On the paper's data, as `make paper` passed it."
        if "outputs" in cell:
            cell.outputs = [kept for output in cell.outputs if (kept := _without_progress(output))]
    return notebook


def _without_progress(output: Any) -> Any:
    """Of the error stream only cdelib's warnings stay, without the file that raised them."""
    if output.get("name") != "stderr":
        return output
    said = re.findall(r"CdelibWarning: (.*)", output["text"])
    return said and nbformat.v4.new_output("stream", name="stderr", text="".join(f"Note: {text}\n" for text in said))


def retrain(names: list[str], settings: dict[str, Any]) -> None:
    for name in names:
        if name != "your_own_data":  # it trains whenever it runs, and stores nothing
            execute(name, {"retrain": True, "publish": True, "settings": settings})


def outputs(names: list[str]) -> None:
    for name in names:
        execute(name, {}, keep=ROOT / "notebooks" / f"{name}.ipynb")


def paper_plan(procthor: str, epic: str | None, profile: str, settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each notebook's parameters on the paper's data: its recipe untuned, over three splits as it has three seeds."""
    shared: dict[str, Any] = {"profile": profile, "publish": True, "settings": settings}
    if epic and profile != "smoke":
        shared["settings"] = settings | {"min_score": _MIN_SCORE}
    repeated = shared | ({} if profile == "smoke" else {"split_seeds": [0, 1, 2]}) | {"data": procthor}
    compared = repeated | {"protocols": ["standard", "benchmark"]}
    both = [procthor, *([epic] if epic else [])]
    return {
        "datasets": shared | {"data": both},
        "single_object": compared | {"tune": 1},
        "multi_object": compared | {"tune": 1},
        **({"real_world": compared | {"data": epic, "tune": 1}} if epic else {}),
        "ablation_losses": compared,
        "ablation_backbone": compared | {"tuned_blocks": [0, 1, 4, "all"]},
        "ablation_alpha": compared,
        "ablation_topk": compared | {"data": both},
        "geometry": repeated | {"scenes": both},
        "properties": repeated,
        "protocol": repeated,
    }


def paper(procthor: Path, epic: Path | None, profile: str, settings: dict[str, Any], names: list[str]) -> None:
    from cdelib.experiments._plan import training_device

    plan = paper_plan(str(procthor.absolute()), str(epic.absolute()) if epic else None, profile, settings)
    if others := [name for name in names if name not in plan]:
        raise cdelib.CdelibError(f"{others[0]} does not run on these folders. Choose from {', '.join(plan)}.")
    if "slurm" not in settings:
        training_device(settings.get("device", "auto"), profile)
    for folder in filter(None, (procthor, epic)):
        cdelib.load_pairs(folder)  # a wrong folder stops here, not hours later
    if epic and profile != "smoke" and (status := command(["score-epic", str(epic)])):
        sys.exit(status)
    for name in names or plan:
        execute(name, plan[name], keep=ROOT / "paper" / f"{name}.ipynb")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m book.run", description=__doc__)
    parser.add_argument("job", choices=["outputs", "retrain", "paper"])
    parser.add_argument("names", nargs="*", metavar="NOTEBOOK", help="by default all")
    parser.add_argument("--procthor", default="")
    parser.add_argument("--epic", default="")
    parser.add_argument("--profile", default="paper", choices=["smoke", "paper"], help="for the job paper")
    parser.add_argument("--settings", default="{}", type=yaml.safe_load, help='such as "{devices: all}"')
    given = parser.parse_intermixed_args()
    if unknown := set(given.names) - set(NOTEBOOKS):
        parser.error(f"there is no notebook {min(unknown)}; choose from {', '.join(NOTEBOOKS)}")
    names = given.names or NOTEBOOKS
    if given.job == "paper":
        if not given.procthor:
            parser.error("give the folder of Causal Triplet's ProcTHOR data: make paper PROCTHOR=DIR [EPIC=DIR]")
        epic = Path(given.epic).expanduser() if given.epic else None
        paper(Path(given.procthor).expanduser(), epic, given.profile, given.settings, given.names)
    elif given.job == "retrain":
        retrain(names, given.settings)
    else:
        outputs(names)


if __name__ == "__main__":
    try:
        main()
    except cdelib.CdelibError as error:
        sys.exit(str(error))
    except papermill.PapermillExecutionError as error:
        sys.exit(f"{error.ename}: {error.evalue}")
    except KeyboardInterrupt:
        logging.disable()  # or asyncio prints the interrupted cell's traceback while the kernel is shut down
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        sys.exit(130)

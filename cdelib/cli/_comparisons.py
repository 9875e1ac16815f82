"""Commands that run many experiments and compare them."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from cdelib._util import CdelibError
from cdelib.cli._arguments import DATA_HELP, add_command, add_data_options, add_settings

_FORMATS = {".txt": "text", ".md": "markdown", ".csv": "csv", ".tex": "latex"}


def add_commands(commands: Any, chosen: str) -> None:
    parser = add_command(commands, "sweep", _sweep, "train a grid of methods, settings, splits and seeds")
    parser.add_argument("file", metavar="FILE", nargs="?", help="a TOML, YAML or JSON file; flags replace its values")
    parser.add_argument("--out", metavar="DIR", required=True, help="the sweep's folder; finished runs are reused")
    parser.add_argument("--data", nargs="+", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--methods", nargs="+", metavar="NAME", help="by default cde and linear, or acia and erm")
    parser.add_argument("--split-seeds", nargs="+", metavar="N", help="one split for each")
    parser.add_argument("--seeds", nargs="+", metavar="N", help="one run on each split for each")
    parser.add_argument("--tune", metavar="N", help="hyper-parameter tries for every method, judged on validation")
    parser.add_argument("--dry-run", action="store_true", help="only say what is left to do")
    parser.add_argument("--devices", nargs="+", metavar="DEVICE", help="work on several at once; all for every GPU")
    parser.add_argument("--slurm", nargs="*", metavar="NAME=VALUE", help="run on Slurm, as in partition=gpu time=60")
    parser.add_argument("--publish", action="store_true", help="write the summaries to results/ in this folder")
    add_data_options(parser)
    if chosen == "sweep":
        add_settings(parser, several=True)

    parser = add_command(commands, "report", _report, "compare runs in a table")
    parser.add_argument("runs", metavar="RUNS", nargs="+", help="runs, sweeps, folders of them, or results/*.json")
    parser.add_argument("--baseline", metavar="ROW", help="add each row's paired difference from this one")
    parser.add_argument("--format", choices=list(_FORMATS.values()), help="by default text, or what --out suggests")
    parser.add_argument("--out", metavar="FILE", help="write the report here instead of printing it")


def _sweep(arguments: Namespace) -> int:
    from cdelib.experiments import sweep

    grid = {name: getattr(arguments, name) for name in ("data", "methods", "split_seeds", "seeds", "tune")}
    if loading := {n: v for n in ("root", "scene", "min_score") if (v := getattr(arguments, n)) is not None}:
        if not arguments.data:
            raise CdelibError("--root, --scene and --min-score go with --data. In a sweep file, put them beside data.")
        grid["data"] = [{"data": data, **loading} for data in arguments.data]
    if arguments.slurm is not None:
        grid["slurm"] = dict(map(_slurm_parameter, arguments.slurm))
    switches = {name: getattr(arguments, name) for name in ("out", "dry_run", "devices", "publish")}
    result = sweep(arguments.file, **switches, **grid, settings=arguments.settings)
    if arguments.dry_run:
        print("\n".join([*result.left, f"Runs left to do: {len(result.left):,}."]))
        return 0
    print(result)
    return 1 if result.left else 0


def _slurm_parameter(word: str) -> tuple[str, Any]:
    name, equals, value = word.partition("=")
    if not equals:
        raise CdelibError(f"--slurm takes NAME=VALUE, such as partition=gpu, not {word!r}.")
    return name.replace("-", "_"), int(value) if value.isdecimal() else value


def _report(arguments: Namespace) -> None:
    from cdelib._util import atomic_write
    from cdelib.analysis import report

    form = arguments.format or _FORMATS.get(Path(arguments.out or "").suffix.lower(), "text")
    text = getattr(report(*arguments.runs, baseline=arguments.baseline), form)().rstrip("\n")
    if arguments.out is None:
        print(text)
        return
    with atomic_write(Path(arguments.out).expanduser()) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")

"""Commands that run many experiments and compare them."""

from argparse import Namespace

import cdelib
from cdelib.files import utf8
from cdelib.messages import CdelibError, printable, show
from cdetools.cli.settings import add_settings
from cdetools.shared.arguments import DATA_HELP, Commands, add_command, add_data_options, loading_options
from cdetools.shared.outputs import Output

_FORMATS = {".txt": "text", ".md": "markdown", ".markdown": "markdown", ".csv": "csv", ".tex": "latex"}


def add_commands(commands: Commands, chosen: str) -> None:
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
    parser.add_argument("--overwrite", action="store_true", help="let --publish replace a file that was edited")
    add_data_options(parser)
    if chosen == "sweep":
        add_settings(parser, several=True)

    parser = add_command(commands, "report", _report, "compare runs in a table")
    parser.add_argument("runs", metavar="RUNS", nargs="+", help="runs, sweeps, folders of them, or results/*.json")
    parser.add_argument("--baseline", metavar="ROW", help="add each row's paired difference from this one")
    parser.add_argument("--format", choices=sorted(set(_FORMATS.values())), help="by default text, or as --out ends")
    parser.add_argument(
        "--out", metavar="FILE", default="-", help="write it here: txt, md, tex, csv, tsv, xlsx or json"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --out, whatever it holds")


def _sweep(arguments: Namespace) -> int:
    grid = {name: getattr(arguments, name) for name in ("data", "methods", "split_seeds", "seeds", "tune")}
    if loading := {name: value for name, value in loading_options(arguments).items() if value is not None}:
        if not arguments.data:
            raise CdelibError("--root, --scene, --min-score and --encoding go with --data, or beside data in the file.")
        grid["data"] = [{"data": data, **loading} for data in arguments.data]
    if arguments.slurm is not None:
        grid["slurm"] = dict(map(_slurm_parameter, arguments.slurm))
    switches = {name: getattr(arguments, name) for name in ("out", "dry_run", "devices", "publish", "overwrite")}
    result = cdelib.sweep(arguments.file, **switches, **grid, settings=arguments.settings)
    if arguments.dry_run:
        show("\n".join([*map(printable, result.left), f"Runs left to do: {len(result.left):,}."]))
        return 0
    show(result)
    return 1 if result.left else 0


def _slurm_parameter(word: str) -> tuple[str, int | str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise CdelibError(f"--slurm takes NAME=VALUE, such as partition=gpu, not {word!r}.")
    return name.replace("-", "_"), int(value) if value.isdecimal() else value


def _report(arguments: Namespace) -> None:
    from cdetools.shared.tables import TABLE_FORMATS, table_bytes

    out = Output(arguments.out, "report", overwrite=arguments.overwrite)
    file_format = out.format(_FORMATS | TABLE_FORMATS | {".txt": "text"})
    if file_format in _FORMATS.values():
        file_format = arguments.format or file_format
    elif arguments.format not in (None, "csv"):
        raise CdelibError(f"{out} cannot hold {arguments.format}. Leave out --format, or choose another suffix.")
    result = cdelib.report(*arguments.runs, baseline=arguments.baseline)
    if file_format in TABLE_FORMATS.values():
        out.write(table_bytes(result.table.round(6), file_format))
    elif out.is_stdout:
        show(getattr(result, file_format)())
    else:
        out.write(utf8(getattr(result, file_format)() + "\n"))

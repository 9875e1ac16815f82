"""The commands `teach` and `timeline`."""

from argparse import Namespace

from cdelib.messages import CdelibError, listed, show, tell
from cdetools.runs.arguments import add_run_command, load_run
from cdetools.shared.arguments import Commands, add_box, add_data_options, pairs_from
from cdetools.shared.outputs import Output


def add_commands(commands: Commands, chosen: str) -> None:
    parser = add_run_command(
        commands, "teach", _teach, "add new actions to a cde-plus run from a few examples, without training"
    )
    parser.add_argument("examples", metavar="DATA", help="a table with about five pairs of each new action")
    parser.add_argument("--out", metavar="NEW_RUN", required=True, help="a folder that does not exist yet")
    add_data_options(parser)

    parser = add_run_command(commands, "timeline", _timeline, "list the actions in a video as CSV, with a cde-plus run")
    parser.add_argument("video", metavar="VIDEO")
    parser.add_argument("--every", type=float, default=1.0, metavar="SECONDS", help="about how long an action takes")
    add_box(parser)
    parser.add_argument("--out", metavar="FILE", default="-", help="csv, tsv, xlsx or json; by default it is printed")
    parser.add_argument("--draw", metavar="FILE", help="a picture of the timeline: png, jpg, pdf or svg")
    parser.add_argument("--overwrite", action="store_true", help="replace --out or --draw, whatever it holds")


def _teach(arguments: Namespace) -> None:
    run = load_run(arguments)
    taught = run.teach(pairs_from(arguments.examples, arguments), out=arguments.out)
    show(f"The run in {arguments.out} also knows {listed(taught.actions[len(run.actions) :], 100)}.")


def _timeline(arguments: Namespace) -> None:
    from cdetools.shared.tables import TABLE_FORMATS, table_bytes

    out = Output(arguments.out, "timeline", overwrite=arguments.overwrite)
    if arguments.draw and Output(arguments.draw, "timeline --draw").path.resolve() == out.path.resolve():
        raise CdelibError("The table and the picture cannot go to one place. Name another with --out or --draw.")
    file_format = out.format(TABLE_FORMATS)
    found = load_run(arguments).timeline(
        arguments.video, every=arguments.every, box=arguments.box, draw=arguments.draw, overwrite=arguments.overwrite
    )
    out.write(table_bytes(found, file_format))
    tell(found.attrs["summary"])

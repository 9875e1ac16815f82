"""Commands that use a trained run."""

import json
import warnings
from argparse import Namespace
from typing import Any

from cdelib.messages import CdelibError, counted, printable, say, show, tell
from cdetools.runs.arguments import add_run_command, data_for, load_run
from cdetools.shared.arguments import Commands, add_box, add_data_options, pairs_from
from cdetools.shared.outputs import Output

_USAGE = "Use `predict RUN BEFORE AFTER [--box ...] [--json]` or `predict RUN --pairs DATA --out CSV`."


def add_commands(commands: Commands, chosen: str) -> None:
    parser = add_run_command(
        commands, "predict", _predict, "name the action in a pair or the label of an image, for one or a table"
    )
    parser.add_argument("before", metavar="BEFORE", nargs="?", help="the image before the action, or the single image")
    parser.add_argument("after", metavar="AFTER", nargs="?", help="the image after it")
    add_box(parser)
    parser.add_argument("--json", action="store_true", help="print the answer and all probabilities as JSON")
    parser.add_argument("--pairs", "--images", metavar="DATA", help="a table of pairs or of images, or its folder")
    parser.add_argument("--out", metavar="FILE", help="the rows of --pairs with predictions: csv, tsv, xlsx, json or -")
    parser.add_argument("--overwrite", action="store_true", help="replace --out or --draw, whatever it holds")
    parser.add_argument("--abstain", action="store_true", help="cde-plus: may answer no change or unknown action")
    parser.add_argument("--draw", metavar="FILE", help="cde-plus: a picture of where the change is: png, jpg, pdf or -")
    parser.add_argument("--two", action="store_true", help="cde-plus: name two actions that both happened")
    add_data_options(parser)

    parser = add_run_command(commands, "evaluate", _evaluate, "score a run on another labelled table")
    parser.add_argument("data", metavar="DATA", help="a table of pairs or of images, or its folder")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_data_options(parser)

    parser = add_run_command(
        commands, "search", _search, "list the pairs of a table that are most like a given pair, as CSV"
    )
    parser.add_argument("before", metavar="BEFORE")
    parser.add_argument("after", metavar="AFTER")
    parser.add_argument("--among", metavar="DATA", required=True, help="the table to search")
    parser.add_argument("--count", type=int, default=5, metavar="N", help="by default 5")
    add_box(parser)
    add_data_options(parser)


def _predict(arguments: Namespace) -> None:
    for_one_pair = arguments.after or arguments.box is not None or arguments.draw or arguments.two
    one = arguments.before is not None and not (arguments.pairs or arguments.out)
    table = arguments.pairs and arguments.out and not (arguments.before or for_one_pair or arguments.json)
    if not (one or table):
        raise CdelibError(f"{_USAGE} For single images: `predict RUN IMAGE`, or --images in place of --pairs.")
    if table:
        _predict_table(arguments)
        return
    drawing = arguments.draw and Output(arguments.draw, "predict --draw")
    reply = tell if drawing and drawing.is_stdout else show
    run = load_run(arguments, for_pairs=bool(for_one_pair or arguments.abstain))
    if not run.on_pairs:
        answer = run.predict(arguments.before)
    elif arguments.after is None:
        raise CdelibError(f"This run names the action between two images. {_USAGE}")
    else:
        frames, box = (arguments.before, arguments.after), arguments.box
        answer = run.predict(
            *frames, box=box, abstain=arguments.abstain, draw=arguments.draw, overwrite=arguments.overwrite
        )
        if arguments.two and not (arguments.abstain and answer.doubt == "no change"):
            both = run.predict_two(*frames, box=box)
            reply(json.dumps({"actions": both}) if arguments.json else "\n".join(map(printable, both)))
            return
    reply(json.dumps(answer) if arguments.json else printable(str(answer)))
    if answer.probabilities and not arguments.json:
        say("\n".join(f"  {share:.3f}  {printable(name)}" for name, share in list(answer.probabilities.items())[:5]))
        if answer.get("doubt") and not arguments.abstain:
            say(f"This may be {'an ' * (answer.doubt != 'no change')}{answer.doubt}. --abstain makes that the answer.")


def _predict_table(arguments: Namespace) -> None:
    from cdetools.shared.tables import TABLE_FORMATS, table_bytes

    out = Output(arguments.out, "predict", overwrite=arguments.overwrite)
    file_format, run = out.format(TABLE_FORMATS), load_run(arguments, for_pairs=arguments.abstain)
    data = data_for(run, arguments.pairs, arguments)
    table = run.predict_pairs(data, abstain=arguments.abstain) if run.on_pairs else run.predict_images(data)
    out.write(table_bytes(table, file_format))
    say(f"Wrote {counted(len(table), 'prediction')} to {out}.")


def _search(arguments: Namespace) -> None:
    run, among = load_run(arguments), pairs_from(arguments.among, arguments)
    _print_table(run.search(arguments.before, arguments.after, among, count=arguments.count, box=arguments.box))


def _evaluate(arguments: Namespace) -> None:
    from cdetools.runs.evaluation import EvaluationWarning

    run = load_run(arguments, for_pairs=False)
    with warnings.catch_warnings():
        if not arguments.json:  # the report ends with them
            warnings.simplefilter("ignore", EvaluationWarning)
        found = run.evaluate(data_for(run, arguments.data, arguments))
    show(json.dumps(found) if arguments.json else found)


def _print_table(table: Any) -> None:
    from cdetools.shared.tables import table_bytes

    Output("-", "").write(table_bytes(table, "csv"))

"""Commands that use a trained run."""

import json
import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

from cdelib._util import CdelibError, Output, counted, listed, printable, say, show, tell
from cdelib.cli._arguments import add_box, add_command, add_data_options, pairs_from

_USAGE = "Use `predict RUN BEFORE AFTER [--box ...] [--json]` or `predict RUN --pairs DATA --out CSV`."


def add_commands(commands: Any, chosen: str) -> None:
    def command(name: str, run: Any, summary: str) -> ArgumentParser:
        parser = add_command(commands, name, run, summary)
        parser.add_argument("folder", metavar="RUN", help="the folder that train wrote")
        parser.add_argument("--method", help="file.py:Class or module:Class, if the run used your own method")
        parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
        return parser

    parser = command("predict", _predict, "name the action in a pair or the label of an image, for one or a table")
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

    parser = command("evaluate", _evaluate, "score a run on another labelled table")
    parser.add_argument("data", metavar="DATA", help="a table of pairs or of images, or its folder")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_data_options(parser)

    parser = command("export", _export, "write a run's model as one ONNX file, and check its answers")
    parser.add_argument("--out", metavar="FILE", required=True, help="such as model.onnx")
    parser.add_argument("--int8", action="store_true", help="smaller and faster; says how much accuracy that costs")
    parser.add_argument("--data", metavar="DATA", help="a labelled table to check on; by default the run's test pairs")
    parser.add_argument("--overwrite", action="store_true", help="replace --out, whatever it holds")
    add_data_options(parser)

    parser = command("search", _search, "list the pairs of a table that are most like a given pair, as CSV")
    parser.add_argument("before", metavar="BEFORE")
    parser.add_argument("after", metavar="AFTER")
    parser.add_argument("--among", metavar="DATA", required=True, help="the table to search")
    parser.add_argument("--count", type=int, default=5, metavar="N", help="by default 5")
    add_box(parser)
    add_data_options(parser)

    parser = command("teach", _teach, "add new actions to a cde-plus run from a few examples, without training")
    parser.add_argument("examples", metavar="DATA", help="a table with about five pairs of each new action")
    parser.add_argument("--out", metavar="NEW_RUN", required=True, help="a folder that does not exist yet")
    add_data_options(parser)

    parser = command("timeline", _timeline, "list the actions in a video as CSV, with a cde-plus run")
    parser.add_argument("video", metavar="VIDEO")
    parser.add_argument("--every", type=float, default=1.0, metavar="SECONDS", help="about how long an action takes")
    add_box(parser)
    parser.add_argument("--out", metavar="FILE", default="-", help="csv, tsv, xlsx or json; by default it is printed")
    parser.add_argument("--draw", metavar="FILE", help="a picture of the timeline: png, jpg, pdf or svg")
    parser.add_argument("--overwrite", action="store_true", help="replace --out or --draw, whatever it holds")


def _load_run(arguments: Namespace, *, for_pairs: bool = True) -> Any:
    from cdelib.experiments import load

    run = load(arguments.folder, method=arguments.method, device=arguments.device)
    if for_pairs and not run._on_pairs:
        raise CdelibError("This run labels one whole image. Use `predict RUN IMAGE [--json]`.")
    return run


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
    run = _load_run(arguments, for_pairs=bool(for_one_pair or arguments.abstain))
    if not run._on_pairs:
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
    from cdelib.cli._unstamped import are_predictions
    from cdelib.data import TABLE_FORMATS, table_bytes

    out = Output(arguments.out, "predict", overwrite=arguments.overwrite)
    file_format, run = out.format(TABLE_FORMATS), _load_run(arguments, for_pairs=arguments.abstain)
    data = _data_for(run, arguments.pairs, arguments)
    if run._on_pairs:
        table, answers = (
            run.predict_pairs(data, abstain=arguments.abstain),
            [*run.actions, "no change", "unknown action"],
        )
    else:
        table, answers = run.predict_images(data), run.labels
    out.write(table_bytes(table, file_format), lambda old: are_predictions(old, table, answers))
    say(f"Wrote {counted(len(table), 'prediction')} to {out}.")


def _search(arguments: Namespace) -> None:
    run, among = _load_run(arguments), pairs_from(arguments.among, arguments)
    _print_table(run.search(arguments.before, arguments.after, among, count=arguments.count, box=arguments.box))


def _teach(arguments: Namespace) -> None:
    run = _load_run(arguments)
    taught = run.teach(pairs_from(arguments.examples, arguments), out=arguments.out)
    show(f"The run in {arguments.out} also knows {listed(taught.actions[len(run.actions) :], 100)}.")


def _timeline(arguments: Namespace) -> None:
    from cdelib.data import TABLE_FORMATS, table_bytes

    out = Output(arguments.out, "timeline", overwrite=arguments.overwrite)
    if arguments.draw and Output(arguments.draw, "timeline --draw").path.resolve() == out.path.resolve():
        raise CdelibError("The table and the picture cannot go to one place. Name another with --out or --draw.")
    file_format = out.format(TABLE_FORMATS)
    found = _load_run(arguments).timeline(
        arguments.video, every=arguments.every, box=arguments.box, draw=arguments.draw, overwrite=arguments.overwrite
    )
    out.write(table_bytes(found, file_format))
    tell(found.attrs["summary"])


def _evaluate(arguments: Namespace) -> None:
    from cdelib.experiments import EvaluationWarning

    run = _load_run(arguments, for_pairs=False)
    with warnings.catch_warnings():
        if not arguments.json:  # the report ends with them
            warnings.simplefilter("ignore", EvaluationWarning)
        found = run.evaluate(_data_for(run, arguments.data, arguments))
    show(json.dumps(found) if arguments.json else found)


def _export(arguments: Namespace) -> None:
    out, run = Output(arguments.out, "export"), _load_run(arguments, for_pairs=False)
    data = None if arguments.data is None else _data_for(run, arguments.data, arguments)
    found = run.export(arguments.out, int8=arguments.int8, data=data, overwrite=arguments.overwrite)
    (tell if out.is_stdout else show)(str(found))


def _data_for(run: Any, data: str, arguments: Namespace) -> Any:
    from cdelib.data import load_images

    if run._on_pairs:
        return pairs_from(data, arguments)
    return load_images(data, root=arguments.root, encoding=arguments.encoding)


def _print_table(table: Any) -> None:
    from cdelib.data import table_bytes

    Output("-", "").write(table_bytes(table, "csv"))

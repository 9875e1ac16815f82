"""Commands that need no training: answers from words."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from cdelib._util import CdelibError, Output, counted, printable, say, show, tell
from cdelib.cli._arguments import add_box, add_command, add_data_options, pairs_from

_NOT_CALIBRATED = "The scores rank the actions. They are no probabilities of being right."


def add_commands(commands: Any, chosen: str) -> None:
    parser = add_command(
        commands, "ask", _ask, "name the action in a pair from words alone, with no labels or training"
    )
    parser.add_argument("before", metavar="BEFORE", nargs="?", help="the image before, or a frame: clip.mp4#t=1.5")
    parser.add_argument("after", metavar="AFTER", nargs="?", help="the image after")
    add_word_options(parser)
    add_box(parser)
    parser.add_argument("--draw", metavar="FILE", help="a picture of where the change is: png, jpg, pdf or -")
    parser.add_argument("--json", action="store_true", help="print the answer and all scores as JSON")
    parser.add_argument("--pairs", metavar="DATA", help="a table of pairs, or its folder")
    parser.add_argument("--out", metavar="FILE", help="the rows of --pairs with answers: csv, tsv, xlsx, json or -")
    parser.add_argument("--overwrite", action="store_true", help="replace --out or --draw, whatever it holds")
    add_data_options(parser)


def add_word_options(parser: Any) -> None:
    parser.add_argument(
        "--actions", metavar="FILE", help="YAML lines such as `peel: [a whole orange, a peeled orange]`"
    )
    parser.add_argument("--object", metavar="NAME", help="what was acted on, such as drawer")
    parser.add_argument("--examples", metavar="DATA", help="a few labelled pairs, to blend with the phrases")
    parser.add_argument("--model", metavar="NAME", help="a SigLIP or CLIP model; by default SigLIP-B, 813 MB")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")


def _ask(arguments: Namespace) -> None:
    for_one = arguments.before or arguments.box is not None or arguments.draw or arguments.json
    if arguments.pairs and arguments.out and not for_one:
        return _ask_table(arguments)
    if not arguments.after or arguments.pairs or arguments.out:
        raise CdelibError("Use `ask BEFORE AFTER [--draw FILE] [--json]` or `ask --pairs DATA --out CSV`.")
    reply = tell if arguments.draw and Output(arguments.draw, "ask --draw").is_stdout else show
    from cdelib.experiments import ask

    names = ("actions", "object", "examples", "model", "box", "draw", "overwrite", "device")
    answer = ask(arguments.before, arguments.after, **{name: getattr(arguments, name) for name in names})
    reply(json.dumps(answer) if arguments.json else printable(answer.action))
    if any(answer.scores.values()) and not arguments.json:
        best = [f"  {score:+.3f}  {printable(name)}" for name, score in list(answer.scores.items())[:3]]
        say("\n".join([*best, _NOT_CALIBRATED]))
    return None


def _ask_table(arguments: Namespace) -> None:
    from cdelib.data import TABLE_FORMATS, table_bytes

    out = Output(arguments.out, "ask", overwrite=arguments.overwrite)
    file_format, pairs = out.format(TABLE_FORMATS), pairs_from(arguments.pairs, arguments)
    out.write(table_bytes(table := _reader(arguments).table(pairs), file_format))
    say(f"Wrote {counted(len(table), 'answer')} to {out}. Their confidence ranks them, and is not calibrated.")


def suggest(path: Path, arguments: Namespace) -> str:
    """Fill a table's columns `suggested` and `suggested_confidence`, and no other."""
    from cdelib.data import load_pairs, write_update

    answers = _reader(arguments).table(load_pairs(path, encoding=arguments.encoding))
    shares = answers["confidence"].map("{:.2f}".format).replace("nan", "")
    cells = {
        row: {"suggested": name, "suggested_confidence": share}
        for row, name, share in zip(answers.index, answers["predicted"], shares, strict=True)
    }
    write_update(path, cells, [], arguments.encoding)
    return (
        f"Suggested an action for {counted(len(cells), 'row')} of {path}. Copy those that are right into the column "
        "action. The confidence ranks them, and is not calibrated."
    )


def _reader(arguments: Namespace) -> Any:
    from cdelib.data import EVERYDAY, read_actions

    phrases = read_actions(arguments.actions or EVERYDAY)
    from cdelib.experiments import WordReader

    return WordReader.of(phrases, arguments.object, arguments.examples, arguments.model, arguments.device)

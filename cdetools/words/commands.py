"""Commands that need no training: answers from words."""

import json
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from cdelib.messages import CdelibError, counted, printable, say, show, tell
from cdetools.shared.arguments import Commands, add_box, add_command, add_data_options, pairs_from
from cdetools.shared.outputs import Output

if TYPE_CHECKING:
    from cdetools.words.ask import WordReader
    from cdetools.words.phrases import Actions

_NOT_CALIBRATED = "The scores rank the actions. They are no probabilities of being right."


def add_commands(commands: Commands, chosen: str) -> None:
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
    from cdetools.words.ask import ask

    names = ("actions", "object", "examples", "model", "box", "draw", "overwrite", "device")
    answer = ask(arguments.before, arguments.after, **{name: getattr(arguments, name) for name in names})
    reply(json.dumps(answer) if arguments.json else printable(answer.action))
    if any(answer.scores.values()) and not arguments.json:
        best = [f"  {score:+.3f}  {printable(name)}" for name, score in list(answer.scores.items())[:3]]
        say("\n".join([*best, _NOT_CALIBRATED]))
    return None


def _ask_table(arguments: Namespace) -> None:
    from cdetools.shared.tables import TABLE_FORMATS, table_bytes

    out = Output(arguments.out, "ask", overwrite=arguments.overwrite)
    file_format, pairs = out.format(TABLE_FORMATS), pairs_from(arguments.pairs, arguments)
    out.write(table_bytes(table := reader(arguments).table(pairs), file_format))
    say(f"Wrote {counted(len(table), 'answer')} to {out}. Their confidence ranks them, and is not calibrated.")


def phrases(arguments: Namespace) -> "Actions":
    from cdetools.words.phrases import EVERYDAY, read_actions

    return read_actions(arguments.actions or EVERYDAY)


def reader(arguments: Namespace) -> "WordReader":
    actions = phrases(arguments)  # checked before torch is imported
    from cdetools.words.ask import WordReader

    return WordReader.of(actions, arguments.object, arguments.examples, arguments.model, arguments.device)

"""Commands that make and check data."""

import json
from argparse import SUPPRESS, Namespace
from typing import Any

from cdelib._util import CdelibError, Output, say, show
from cdelib.cli._arguments import DATA_HELP, add_command, add_data_options, loading_options
from cdelib.cli._ask import add_word_options, suggest


def add_commands(commands: Any, chosen: str) -> None:
    parser = add_command(commands, "check", _check, "list a data set's problems with their rows")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print the counts and all problems as JSON")
    add_data_options(parser)

    parser = add_command(commands, "pairs", _pairs, "draft a pair table from a folder of photos")
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--out", metavar="FILE", help="csv, tsv, xlsx or -; by default FOLDER/pairs.csv")
    parser.add_argument("--levels", metavar="A/B/C", help="what each folder names, such as tool/object/action; _ skips")
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--append", action="store_true", help="add new photos to the table, and keep all that it has")
    kept.add_argument("--overwrite", action="store_true", help="replace the table and its sheet even if edited")
    parser.add_argument("--encoding", metavar="NAME", help="of the table that is there; by default it is guessed")
    words = parser.add_argument_group("suggestions, as from `cdelib ask`")
    words.add_argument("--suggest", action="store_true", help="fill the column suggested; action is never written")
    add_word_options(words)

    parser = add_command(commands, "world", _world, "render pairs of the built-in world")
    parser.argument_default = SUPPRESS  # `render` has the defaults
    parser.add_argument("out", metavar="OUT", help="the folder; an interrupted render resumes")
    parser.add_argument("--scene", choices=["single", "multi", "moving"])
    parser.add_argument("--pairs", type=int, metavar="N", help="how many pairs")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--size", type=int, metavar="N", help="the frames' side in pixels")
    parser.add_argument("--steps", type=int, metavar="N", help="actions in a row in each scene")
    parser.add_argument("--strength", type=float, metavar="X", help="of the disturbances in the moving scene")
    parser.add_argument("--workers", type=int, metavar="N", help="processes; the data is the same for any number")
    parser.add_argument("--overwrite", action="store_true", help="replace the table even if it was edited")

    parser = add_command(commands, "score-epic", _score_epic, "score EPIC-KITCHENS pairs with Grounding DINO")
    parser.argument_default = SUPPRESS
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--root", metavar="DIR", help="where the frames are, if elsewhere")
    parser.add_argument("--model", help="a hub name or a local folder")
    parser.add_argument("--device", help="cpu, mps, cuda or cuda:N")


def _check(arguments: Namespace) -> int:
    from cdelib.data import report_on

    report = report_on(arguments.data, **loading_options(arguments))
    show(json.dumps(report.to_json()) if arguments.json else report.text())
    return 1 if report.errors else 0


def _pairs(arguments: Namespace) -> None:
    from cdelib.data import append_pairs, draft_pairs, read_actions, table_for

    for_words = [name for name in ("actions", "object", "examples", "model") if getattr(arguments, name)]
    if for_words and not arguments.suggest:
        raise CdelibError(f"--{for_words[0]} is for --suggest. Add that, or leave it out.")
    if (arguments.suggest or arguments.append) and arguments.out and Output(arguments.out, "pairs").is_stream:
        raise CdelibError("--suggest and --append work on a file. Name one with --out.")
    if arguments.actions:
        read_actions(arguments.actions)  # a mistake in it must not wait for the draft
    keeps = (arguments.append or arguments.suggest) and not arguments.overwrite
    if not (keeps and (table := table_for(arguments.folder, arguments.out))):
        draft = draft_pairs(arguments.folder, arguments.out, arguments.overwrite, arguments.levels)
        table = draft.table
        (show if draft.sheet else say)(draft.text())
    elif arguments.append:
        show(append_pairs(arguments.folder, table, arguments.levels, arguments.encoding).text())
    if arguments.suggest:
        show(suggest(table, arguments))


def _world(arguments: Namespace) -> None:
    from cdelib.world import render

    show(render(**_given(arguments)))


def _score_epic(arguments: Namespace) -> None:
    from cdelib.data import score_epic

    print(score_epic(**_given(arguments)))


def _given(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name != "run"}

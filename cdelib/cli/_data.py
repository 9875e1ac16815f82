"""Commands that make and check data."""

import json
from argparse import SUPPRESS, Namespace
from typing import Any

from cdelib._util import say, show
from cdelib.cli._arguments import DATA_HELP, add_command, add_data_options, loading_options


def add_commands(commands: Any, chosen: str) -> None:
    parser = add_command(commands, "check", _check, "list a data set's problems with their rows")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print the counts and all problems as JSON")
    add_data_options(parser)

    parser = add_command(commands, "pairs", _pairs, "draft a pair table from a folder of photos")
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--out", metavar="FILE", help="csv, tsv, xlsx or -; by default FOLDER/pairs.csv")
    parser.add_argument("--overwrite", action="store_true", help="replace the table and its sheet even if edited")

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
    from cdelib.data import draft_pairs

    draft = draft_pairs(**_given(arguments))
    (show if draft.sheet else say)(draft.text())


def _world(arguments: Namespace) -> None:
    from cdelib.world import render

    show(render(**_given(arguments)))


def _score_epic(arguments: Namespace) -> None:
    from cdelib.data import score_epic

    print(score_epic(**_given(arguments)))


def _given(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name != "run"}

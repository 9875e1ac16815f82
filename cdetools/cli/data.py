"""Commands that make and check data."""

import json
from argparse import SUPPRESS, Namespace

from cdelib.messages import show
from cdetools.shared.arguments import (
    DATA_HELP,
    Commands,
    add_command,
    add_data_options,
    given_arguments,
    loading_options,
)


def add_commands(commands: Commands, chosen: str) -> None:
    parser = add_command(commands, "check", _check, "list a data set's problems with their rows")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--json", action="store_true", help="print the counts and all problems as JSON")
    add_data_options(parser)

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


def _check(arguments: Namespace) -> int:
    from cdetools.runs.checking import findings_on

    found, text = findings_on(arguments.data, **loading_options(arguments))
    show(json.dumps(found) if arguments.json else text)
    return int(any(problem["severity"] == "error" for problem in found["problems"]))


def _world(arguments: Namespace) -> None:
    from cdelib.world import render

    show(render(**given_arguments(arguments)))

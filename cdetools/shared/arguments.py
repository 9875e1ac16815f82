"""Arguments that several commands share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

if TYPE_CHECKING:
    from cdelib.data.pairs import Pairs

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Handler = Callable[[argparse.Namespace], int | None]
DATA_HELP = "a table of pairs or of images, its folder, a benchmark's folder, or a name such as chop or cmnist"


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # a later flag must not change what an old command means

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def add_command(commands: Commands, name: str, run: Handler, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(run=run)
    return parser


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", metavar="DIR", help="where the table's paths start, or where MNIST is")
    parser.add_argument("--encoding", metavar="NAME", help="of a table that is not Unicode, such as cp1252")
    parser.add_argument("--scene", choices=["single", "multi"], help="Causal Triplet: crops or whole frames")
    parser.add_argument(
        "--min-score", type=float, metavar="X", help="EPIC: the detector's threshold; the paper's is 0.45"
    )


class _Joined(argparse.Action):
    def __call__(self, _: Any, namespace: argparse.Namespace, values: Any, __: Any = None) -> None:
        setattr(namespace, self.dest, " ".join(values))


def add_box(parser: argparse.ArgumentParser) -> None:
    """Its numbers may come as one word or as four."""
    text = "look only at xmin,ymin,xmax,ymax, in pixels"
    parser.add_argument("--box", action=_Joined, nargs="+", metavar="N", help=text)


def pairs_from(data: str, arguments: argparse.Namespace) -> "Pairs":
    from cdelib.data.load import load_pairs

    return load_pairs(data, **loading_options(arguments))


def loading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("root", "scene", "min_score", "encoding")}


def given_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name != "run"}

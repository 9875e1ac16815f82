"""Arguments that several commands share."""

import argparse
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args, get_origin

from cdelib._util import CdelibError

if TYPE_CHECKING:
    from cdelib.data import Pairs

DATA_HELP = "a table of pairs or of images, its folder, a benchmark's folder, or a name such as chop or cmnist"


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # a later flag must not change what an old command means

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def add_command(commands: Any, name: str, run: Any, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(run=run)
    return parser


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", metavar="DIR", help="where the table's paths start, or where MNIST is")
    parser.add_argument("--encoding", metavar="NAME", help="of the table, such as cp1251; by default it is guessed")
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
    from cdelib.data import load_pairs

    return load_pairs(data, **loading_options(arguments))


def data_from(data: str, arguments: argparse.Namespace) -> Any:
    from cdelib.data import load_data

    return load_data(data, **loading_options(arguments))


def loading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("root", "scene", "min_score", "encoding")}


class _Setting(argparse.Action):
    def __call__(self, _: Any, namespace: argparse.Namespace, values: Any, __: Any = None) -> None:
        namespace.settings = namespace.settings | {self.dest: "true" if values == [] else values}


def add_settings(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """A flag for every setting and built-in option. Values stay text until the settings' own models read them."""
    from cdelib.methods import EVERY_METHOD
    from cdelib.settings import Settings

    parser.set_defaults(settings={})
    shared, own = parser.add_argument_group("settings"), parser.add_argument_group("options of the methods")
    options = {name: field for _, model in EVERY_METHOD.values() for name, field in model.model_fields.items()}
    for name, field in (Settings.model_fields | options).items():
        notes = [field.description or ""]
        if name == "method":
            notes.append(f"Built in: {', '.join(EVERY_METHOD)}.")
        elif get_origin(field.annotation) is Literal:
            notes.append(f"One of {', '.join(get_args(field.annotation))}.")
        if name in options:
            notes.append(f"For {', '.join(m for m, (_, model) in EVERY_METHOD.items() if name in model.model_fields)}.")
        if field.default is not None:
            shown = "x".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
            notes.append(f"Default: {str(shown).lower()}.")
        switch = field.annotation in (bool, bool | None)
        names = name == "hold_out"
        (own if name in options else shared).add_argument(
            f"--{name.replace('_', '-')}",
            action=_Setting,
            nargs=("*" if switch else "+") if several or names else ("?" if switch else None),
            const="true" if switch and not several else None,
            default=argparse.SUPPRESS,
            metavar="true|false" if switch else "NAME" if names else "X",
            help=" ".join(notes).replace("%", "%%"),
        )


def further_settings(words: list[str]) -> dict[str, Any]:
    """Flags that the parser does not know: the options of a user's method, or mistakes to be named later."""
    found: dict[str, list[str]] = {}
    values: list[str] | None = None
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            values = found[name.replace("-", "_")] = [value] if equals else []
        elif values is None:
            raise CdelibError(f"Unexpected {word!r}. A setting is given as --name value.")
        else:
            values.append(word)
    return {name: given if len(given) > 1 else given[0] if given else "true" for name, given in found.items()}

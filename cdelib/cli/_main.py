"""The `cdelib` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cdelib._util import CdelibError, CdelibWarning, tell
from cdelib._version import __version__
from cdelib.cli import _answers, _comparisons, _data, _models
from cdelib.cli._arguments import Parser, further_settings


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console that lacks a label's letters must not stop us
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", CdelibWarning)
        warnings.showwarning = _show_warning
        try:
            return _run(sys.argv[1:] if argv is None else list(argv))
        except CdelibError as error:
            print(f"cdelib: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("\ncdelib: Interrupted. The same command goes on from here.", file=sys.stderr)
            return 130
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141


def _run(words: list[str]) -> int:
    parser = Parser(prog="cdelib", description="Name the action between a before and an after image.")
    parser.add_argument("--version", action="version", version=f"cdelib {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (_models, _answers, _data, _comparisons):
        group.add_commands(commands, words[0] if words else "")
    arguments, rest = parser.parse_known_args(words or ["--help"])
    if "settings" in arguments:
        arguments.settings |= further_settings(rest)
    elif rest:
        raise CdelibError(f"Unexpected {' '.join(rest)}. See `cdelib {words[0]} --help`.")
    return arguments.run(arguments) or 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")

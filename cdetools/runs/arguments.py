"""What the commands that use a trained run share."""

from argparse import ArgumentParser, Namespace
from typing import Any

import cdelib
from cdelib.messages import CdelibError
from cdetools.shared.arguments import Commands, Handler, add_command, pairs_from


def add_run_command(commands: Commands, name: str, run: Handler, summary: str) -> ArgumentParser:
    parser = add_command(commands, name, run, summary)
    parser.add_argument("folder", metavar="RUN", help="the folder that train wrote")
    parser.add_argument("--method", help="file.py:Class or module:Class, if the run used your own method")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    return parser


def load_run(arguments: Namespace, *, for_pairs: bool = True) -> Any:
    run = cdelib.load(arguments.folder, method=arguments.method, device=arguments.device)
    if for_pairs and not run.on_pairs:
        raise CdelibError("This run labels one whole image. Use `predict RUN IMAGE [--json]`.")
    return run


def data_for(run: Any, data: str, arguments: Namespace) -> Any:
    if run.on_pairs:
        return pairs_from(data, arguments)
    return cdelib.load_images(data, root=arguments.root, encoding=arguments.encoding)

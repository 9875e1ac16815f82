"""Commands that train a model, and that look after its downloads and cache."""

import argparse
from argparse import Namespace
from typing import Any

from cdelib.messages import CdelibError, show
from cdetools.cli.settings import add_settings
from cdetools.shared.arguments import DATA_HELP, Commands, add_command, add_data_options, loading_options


def add_commands(commands: Commands, chosen: str) -> None:
    parser = add_command(commands, "train", _train, "train a model, and test it on seen and unseen objects")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--out", metavar="RUN", required=True, help="the run's folder; an unfinished run resumes")
    parser.add_argument("--overwrite", action="store_true", help="replace the run that is there")
    add_data_options(parser)
    if chosen == "train":
        add_settings(parser)

    parser = add_command(commands, "fetch", _fetch, "download backbones and data ahead, for a machine without network")
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help="a backbone, or hands, icub or chop; by default the laptop's backbone"
    )

    parser = add_command(commands, "cache", _cache, "show the cache's size, or clear it")
    parser.add_argument("--clear", action="store_true", help="delete the cached images and activations")


def _train(arguments: Namespace) -> None:
    pairs = data_from(arguments.data, arguments)
    from cdetools.runs.train import train

    if reserved := arguments.settings.keys() & {"pairs"}:
        raise CdelibError(f"There is no setting {reserved.pop()!r}. To train on fewer pairs, use --train-size.")
    run = train(pairs, out=arguments.out, overwrite=arguments.overwrite, **arguments.settings)
    report = "report.html" if (run.path / "report.html").exists() else "report.txt"
    show(f"{run}\n\nThe run is in {arguments.out}. See {report}, and inputs.png for what the model sees.")


def _fetch(arguments: Namespace) -> None:
    from cdelib.data.public.named import NAMED_IMAGES, SOURCES, fetch_named
    from cdetools.runs.settings import Settings

    for name in arguments.names or [Settings.model_fields["backbone"].default]:
        show(fetch_named(name) if name in (*SOURCES, *NAMED_IMAGES) else _fetch_backbone(name))


def _fetch_backbone(name: str) -> str:
    from cdelib.models.networks import pretrained

    spec, _ = pretrained(name, None, (224, 224))
    return f"{name} is ready (weights {spec.weights[:12]})."


def _cache(arguments: Namespace) -> None:
    from cdetools.runs.cache import Cache

    cache = Cache()
    if arguments.clear:
        cache.clear()
    print(f"{cache.folder.parent}")
    print(f"Images and activations: {cache.size() / 1e9:.2f} GB of at most {cache.limit / 1e9:g} GB")
    kept = {
        "data": "Downloaded data",
        "worlds": "Rendered worlds",
        "runs": "Runs trained without a folder of their own",
    }
    for name, what in kept.items():
        if size := sum(path.stat().st_size for path in (cache.folder.parent / name).rglob("*") if path.is_file()):
            print(f"{what}: {size / 1e9:.2f} GB in {name}, which --clear leaves alone")


def data_from(data: str, arguments: argparse.Namespace) -> Any:
    from cdetools.runs.images.load import load_data

    return load_data(data, **loading_options(arguments))

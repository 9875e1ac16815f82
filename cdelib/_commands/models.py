"""Commands that train and use a model."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from cdelib._commands.arguments import DATA_HELP, add_command, add_data_options, add_settings, data_from, pairs_from
from cdelib._errors import CdelibError
from cdelib._progress import say


def add_commands(commands: Any, chosen: str) -> None:
    parser = add_command(commands, "train", _train, "train a model, and test it on seen and unseen objects")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--out", metavar="RUN", required=True, help="the run's folder; an unfinished run resumes")
    parser.add_argument("--overwrite", action="store_true", help="replace the run that is there")
    add_data_options(parser)
    if chosen == "train":
        add_settings(parser)

    parser = add_command(
        commands, "predict", _predict, "name the action in a pair or the label of an image, for one or a table"
    )
    parser.add_argument("folder", metavar="RUN", help="the folder that train wrote")
    parser.add_argument("before", metavar="BEFORE", nargs="?", help="the image before the action, or the single image")
    parser.add_argument("after", metavar="AFTER", nargs="?", help="the image after it")
    parser.add_argument("--box", nargs="+", metavar="N", help="look only at xmin,ymin,xmax,ymax of BEFORE")
    parser.add_argument("--json", action="store_true", help="print the action and all probabilities as JSON")
    parser.add_argument("--pairs", "--images", metavar="DATA", help="a table of pairs or of images, or its folder")
    parser.add_argument("--out", metavar="CSV", help="where to write the rows of --pairs with their predictions")
    parser.add_argument("--overwrite", action="store_true", help="replace --out even if it holds no predictions")
    parser.add_argument("--method", help="file.py:Class or module:Class, if the run used your own method")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    add_data_options(parser)

    parser = add_command(commands, "fetch", _fetch, "download backbones ahead, for a machine without network")
    parser.add_argument("backbones", metavar="BACKBONE", nargs="*", help="by default the laptop profile's")

    parser = add_command(commands, "cache", _cache, "show the cache's size, or clear it")
    parser.add_argument("--clear", action="store_true", help="delete the cached images and activations")


def _train(arguments: Namespace) -> None:
    pairs = data_from(arguments.data, arguments)
    from cdelib.experiments._train import train

    if reserved := arguments.settings.keys() & {"pairs"}:
        raise CdelibError(f"There is no setting {reserved.pop()!r}. To train on fewer pairs, use --train-size.")
    run = train(pairs, out=arguments.out, overwrite=arguments.overwrite, **arguments.settings)
    confusion = "" if run.settings.get("continuous") else "confusion.png, and "
    print(f"{run}\n\nThe run is in {arguments.out}. See {confusion}inputs.png for what the model sees.")


def _predict(arguments: Namespace) -> None:
    one = arguments.before is not None and not (arguments.pairs or arguments.out)
    table = arguments.pairs and arguments.out and not (arguments.before or arguments.box or arguments.json)
    usage = "Use `predict RUN BEFORE AFTER [--box ...] [--json]` or `predict RUN --pairs DATA --out CSV`."
    if not (one or table):
        raise CdelibError(f"{usage} For single images: `predict RUN IMAGE`, or --images in place of --pairs.")
    from cdelib.anticausal._load import load_images
    from cdelib.anticausal._run import ImageRun
    from cdelib.data._table import write_table
    from cdelib.experiments._open import load

    run = load(arguments.folder, method=arguments.method, device=arguments.device)
    single = isinstance(run, ImageRun)
    if table:
        out = Path(arguments.out).expanduser()
        if not arguments.overwrite:
            _refuse_to_lose(out, run.path)
        if single:
            predictions = run.predict_images(load_images(arguments.pairs, root=arguments.root))
        else:
            predictions = run.predict_pairs(pairs_from(arguments.pairs, arguments))
        write_table(predictions, out)
        say(f"Wrote {len(predictions):,} predictions to {out}.")
        return
    if single and (arguments.after or arguments.box):
        raise CdelibError("This run labels one whole image. Use `predict RUN IMAGE [--json]`.")
    if not single and arguments.after is None:
        raise CdelibError(f"This run names the action between two images. {usage}")
    box = arguments.box and " ".join(arguments.box)
    answer = run.predict(arguments.before) if single else run.predict(arguments.before, arguments.after, box=box)
    print(json.dumps(answer) if arguments.json else answer)
    if answer.probabilities and not arguments.json:
        say("\n".join(f"  {share:.3f}  {name}" for name, share in list(answer.probabilities.items())[:5]))


def _refuse_to_lose(out: Path, run: Path) -> None:
    """Earlier predictions may be replaced; a user's table, or the run's own record, may not."""
    from cdelib.experiments._folder import FILES

    if not out.is_file() or out.stat().st_size == 0:
        return
    with out.open("rb") as file:
        ours = file.readline(1_000_000).replace(b'"', b"").rstrip().endswith(b"predicted,confidence")
    if not ours or any(out.resolve() == (run / name).resolve() for name in FILES):
        raise CdelibError(
            f"{out} exists and is not an earlier output of predict. Choose another --out, or add --overwrite."
        )


def _fetch(arguments: Namespace) -> None:
    from cdelib.experiments._settings import Settings
    from cdelib.models._networks import pretrained

    for name in arguments.backbones or [Settings.model_fields["backbone"].default]:
        blueprint, _ = pretrained(name, None, (224, 224))
        print(f"{name} is ready (weights {blueprint.weights[:12]}).")


def _cache(arguments: Namespace) -> None:
    from cdelib.training._cache import Cache

    cache = Cache()
    if arguments.clear:
        cache.clear()
    print(f"{cache.folder.parent}")
    print(f"Images and activations: {cache.size() / 1e9:.2f} GB of at most {cache.limit / 1e9:g} GB")
    for name, what in (("worlds", "Rendered worlds"), ("runs", "Runs trained without a folder of their own")):
        if size := sum(path.stat().st_size for path in (cache.folder.parent / name).rglob("*") if path.is_file()):
            print(f"{what}: {size / 1e9:.2f} GB in {name}, which --clear leaves alone")

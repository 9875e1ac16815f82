"""The ACIA paper's claims, and the questions that it leaves out."""

import functools
from dataclasses import replace

from cdetools.study.published_acia import ACCURACY, COLUMNS
from cdetools.study.verdicts import Claim, Evaluator, beats, lowers, reaches

_BASELINES = [name for name in ACCURACY if name != "acia"]


def _main_claims(notebook: str) -> list[Claim]:
    at, real = COLUMNS[notebook], notebook == "acia_camelyon17"
    better = functools.partial(beats, "acia", shift="table" if real else "environment")
    published = f"{ACCURACY['acia'][at] / 100:.4g} against {max(ACCURACY[name][at] for name in _BASELINES) / 100:.4g}"
    claims = [
        Claim("ACIA beats the ten baselines", published, better(*_BASELINES, part="ood" if real else "iid")),
        Claim("It beats ERM on the training environments", "not measured", better("erm", part="iid")),
        Claim("It beats ERM on an unseen environment", "not measured", better("erm")),
        Claim("Its EI is lower than ERM's", "not measured", lowers("ei", "acia", "erm")),
        Claim("Its IR is lower than ERM's", "not measured", lowers("ir", "acia", "erm")),
    ]
    return [replace(claim, evaluate=_without_the_hard_form(claim.evaluate)) for claim in claims]


def _without_the_hard_form(evaluate: Evaluator) -> Evaluator:
    """There, a high score on the training environments means that the colour was used."""
    return lambda found, more: evaluate([table for table in found if not table.data.startswith("cmnist-hard")], more)


def _long_run(notebook: str) -> Claim:
    published = f"{ACCURACY['acia'][COLUMNS[notebook]] / 100:.4g}"
    return Claim("A longer run of ACIA reaches 0.98", published, reaches("acia, longer", "iid", least=0.98))


_acia_beats = functools.partial(beats, "acia", shift="environment")
_MISLED = reaches("erm", "ood", most=0.5, data="cmnist-hard")

ACIA_CLAIMS = {
    "acia_cmnist": [
        *_main_claims("acia_cmnist"),
        _long_run("acia_cmnist"),
        Claim("On the hard form, ERM falls below chance", "0.17, in the IRM paper", _MISLED),
        Claim("ACIA stays above chance there", "not measured", reaches("acia", "ood", least=0.5, data="cmnist-hard")),
    ],
    "acia_rmnist": [*_main_claims("acia_rmnist"), _long_run("acia_rmnist")],
    "acia_ball": _main_claims("acia_ball"),
    "acia_chop": [
        Claim("ACIA beats the ten baselines on an unseen camera", "not measured", _acia_beats(*_BASELINES)),
        Claim("It beats ERM on the training cameras", "not measured", _acia_beats("erm", part="iid")),
        Claim("It beats ERM on an unseen camera", "not measured", _acia_beats("erm")),
        Claim("Its EI is lower than ERM's", "not measured", lowers("ei", "acia", "erm")),
    ],
    "acia_camelyon17": _main_claims("acia_camelyon17"),
    "acia_ablation": [
        Claim("Independence helps on an unseen environment", "not measured", _acia_beats("no independence")),
        Claim("Consistency helps on an unseen environment", "not measured", _acia_beats("no consistency")),
        Claim("The worst risk beats the mean risk there", "not measured", _acia_beats("mean risk")),
    ],
    "acia_deltas": [Claim("ACIA's regulariser helps CDE on unseen objects", "not measured", beats("cde-acia", "cde"))],
}

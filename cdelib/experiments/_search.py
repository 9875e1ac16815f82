"""The hyper-parameters that a sweep tries. Every method gets the same number of tries."""

import itertools
from collections.abc import Mapping
from typing import Any

from cdelib.methods import Method
from cdelib.settings import Options, Settings

_LR_FACTORS = (1, 3, 1 / 3, 10, 1 / 10, 30, 1 / 30)


def candidates(
    settings: Settings, options: Options, method: type[Method], fixed: Mapping[str, Any], budget: int
) -> list[dict[str, Any]]:
    """Changes to the defaults: first none, then those fewest steps away. What the user `fixed` is not searched."""
    if budget == 1:
        return [{}]
    axes = {name: list(dict.fromkeys([getattr(options, name), *values])) for name, values in method.search.items()}
    rates = {"lr": [float(f"{settings.lr * factor:.3g}") for factor in _LR_FACTORS]}
    axes = axes | rates if method._tunes_options_first else rates | axes
    axes = {name: values for name, values in axes.items() if name not in fixed}
    steps = itertools.product(*(range(len(values)) for values in axes.values()))
    nearest = sorted(steps, key=lambda step: (sum(step), max(step, default=0), step[::-1]))[:budget]
    return [{name: axes[name][at] for name, at in zip(axes, step, strict=True)} for step in nearest]

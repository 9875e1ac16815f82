"""The settings of the methods that learn from single images in several environments. Free of torch."""

from typing import Literal

from pydantic import Field

from cdelib.methods.options import CDEOptions
from cdelib.settings import Options


class EnvironmentOptions(Options):
    intervention: Literal["none", "perfect", "imperfect"] = "perfect"
    """How each image's intervened copy is made. For your own table, none ignores its intervened column."""
    strength: float = Field(1.0, ge=0, le=1)
    """Of the intervention: 0 for none, 1 for perfect, and 0.5 for imperfect unless given."""
    steps: int | None = Field(300, ge=1)
    """Training steps, whatever the size of the data. Not used if you give epochs."""
    continuous: bool = False
    """The label is one or more numbers, to be predicted by regression."""
    tolerance: float | None = Field(None, gt=0)
    """A continuous label counts as right within this distance. By default a tenth of its standard deviation."""
    encoder: Literal["pooled", "strided", "linear"] = "pooled"
    """The low-level encoder when the backbone is pixels: two pooled convolutions, four strided ones, or none."""
    low_dim: int = Field(32, ge=1, le=16384)
    """Size of the low-level representation."""
    middle_dim: int = Field(128, ge=1, le=16384)
    """Hidden size of the high-level encoder."""
    high_dim: int = Field(128, ge=2, le=16384)
    """Size of the high-level representation."""


class ACIAOptions(EnvironmentOptions):
    independence_weight: float = Field(0.3, ge=0)
    """Weight of the environment-independence regulariser, before it is divided by the root of the batch size."""
    consistency_weight: float = Field(0.7, ge=0)
    """Weight of the causal-consistency regulariser, before it is divided by the root of the batch size."""
    risk: Literal["worst", "mean"] = "worst"
    """Over the environments."""


class GDROOptions(EnvironmentOptions):
    group_step: float = Field(0.01, ge=0)
    """Step of the exponentiated weights on the environments."""


class PenaltyOptions(EnvironmentOptions):
    penalty_weight: float = Field(1.0, ge=0)
    """Weight of the penalty. Unless given: 100 for irm (1 if continuous), 10 for vrex, 2 for rex, 46 for actir."""


class WarmUpOptions(PenaltyOptions):
    warm_up: float = Field(0.25, ge=0, le=1)
    """The share of training during which the penalty's weight is at most 1."""


class ACTIROptions(PenaltyOptions):
    adapted_share: float = Field(0.9, ge=0, le=1)
    """The share of the loss that goes to the shared and the environment's own head together."""
    dependence_weight: float = Field(2.0, ge=0)
    """Weight of the two heads' dependence given the label."""


ADAPTATIONS = ("causalda", "leci")  # not their papers' own algorithms, and labelled so wherever they show


class CDEACIAOptions(CDEOptions):
    independence_weight: float = Field(0.3, ge=0)
    """Weight of the environment-independence regulariser, before it is divided by the root of the batch size."""


# name: (module and class, options)
METHODS: dict[str, tuple[str, type[Options]]] = {
    "acia": ("cdelib.acia.method:ACIA", ACIAOptions),
    "erm": ("cdelib.acia.erm:ERM", EnvironmentOptions),
    "gdro": ("cdelib.acia.baselines:GDRO", GDROOptions),
    "mmd": ("cdelib.acia.baselines:MMD", PenaltyOptions),
    "coral": ("cdelib.acia.baselines:CORAL", PenaltyOptions),
    "dann": ("cdelib.acia.baselines:DANN", PenaltyOptions),
    "irm": ("cdelib.acia.baselines:IRM", WarmUpOptions),
    "rex": ("cdelib.acia.baselines:Rex", WarmUpOptions),
    "vrex": ("cdelib.acia.baselines:VREx", WarmUpOptions),
    "causalda": ("cdelib.acia.baselines:CausalDA", PenaltyOptions),
    "actir": ("cdelib.acia.baselines:ACTIR", ACTIROptions),
    "leci": ("cdelib.acia.baselines:LECI", PenaltyOptions),
}

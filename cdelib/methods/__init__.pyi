from ._as_model import as_model as as_model, with_taught as with_taught
from ._base import Batch as Batch, Method as Method, Setup as Setup, TrainContext as TrainContext
from ._environment_options import (
    ADAPTATIONS as ADAPTATIONS,
    EVERY_METHOD as EVERY_METHOD,
    FOR_ENVIRONMENTS as FOR_ENVIRONMENTS,
    EnvironmentOptions as EnvironmentOptions,
)
from ._erm import ERM as ERM, ImageBatch as ImageBatch, ImageMethod as ImageMethod, Outputs as Outputs
from ._options import BUILT_IN as BUILT_IN
from ._penalties import strata as strata
from ._registry import MethodSpec as MethodSpec, find_method as find_method
from ._words import (
    MODEL as MODEL,
    SHARPNESS as SHARPNESS,
    direction as direction,
    first_of_each as first_of_each,
    state_vectors as state_vectors,
    word_scores as word_scores,
    word_weights as word_weights,
)
from .cde import CDE as CDE, PatchCDE as PatchCDE

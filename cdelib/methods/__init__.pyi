from ._base import Batch as Batch, Method as Method, Setup as Setup
from ._cde_plus import CDEPlus as CDEPlus
from ._environment_options import (
    ADAPTATIONS as ADAPTATIONS,
    EVERY_METHOD as EVERY_METHOD,
    FOR_ENVIRONMENTS as FOR_ENVIRONMENTS,
    EnvironmentOptions as EnvironmentOptions,
)
from ._erm import ERM as ERM, ImageBatch as ImageBatch
from ._object_centric import Slots as Slots
from ._options import BUILT_IN as BUILT_IN
from ._penalties import strata as strata
from ._registry import MethodSpec as MethodSpec, find_method as find_method
from .cde import Delta as Delta, PatchCDE as PatchCDE

from ._choice import TASKS as TASKS, task_for as task_for
from ._image_results import (
    Scale as Scale,
    answers_of as answers_of,
    labels_as_text as labels_as_text,
    levels_of as levels_of,
)
from ._images import ImageTask as ImageTask
from ._inputs import (
    ImageInputs as ImageInputs,
    Inputs as Inputs,
    LabelledBatches as LabelledBatches,
    PairInputs as PairInputs,
    masks_for as masks_for,
)
from ._pairs import PairTask as PairTask, boxes_for as boxes_for
from ._resources import SharedResources as SharedResources
from ._still import still_pairs as still_pairs, still_views as still_views
from ._suspects import held_out_probabilities as held_out_probabilities
from ._task import FitResult as FitResult, Task as Task

from ._images import ImageTask as ImageTask, Scale as Scale, answers_of as answers_of, for_each as for_each
from ._pair_inputs import (
    LabelledBatches as LabelledBatches,
    PairInputs as PairInputs,
    PairTask as PairTask,
    masks_for as masks_for,
)
from ._still import still_pairs as still_pairs, still_views as still_views

from ._assembly import make_backbone as make_backbone
from ._grid import Cell as Cell, Grid as Grid, cells as cells, read_grid as read_grid
from ._image_execute import inputs_of as inputs_of, levels_of as levels_of
from ._image_plan import ImagePlan as ImagePlan
from ._image_run import ImageRun as ImageRun
from ._open import load as load
from ._plan import RESULTS_VERSION as RESULTS_VERSION, Plan as Plan, SharedResources as SharedResources
from ._profiles import resolve as resolve
from ._run import Run as Run
from ._search import candidates as candidates
from ._sweep import (
    devices_for as devices_for,
    entry_for as entry_for,
    plan_cell as plan_cell,
    run_jobs as run_jobs,
    sweep as sweep,
)
from ._train import train as train
from ._trainer import Trainer as Trainer
from ._workers import Job as Job

from ._ask import WordReader as WordReader, ask as ask
from ._evaluation import EvaluationWarning as EvaluationWarning
from ._fit import fit_split as fit_split
from ._grid import Cell as Cell, Grid as Grid, cells as cells, read_grid as read_grid
from ._image_run import ImageRun as ImageRun
from ._open import load as load, open_run as open_run
from ._plan import Plan as Plan, edits_note as edits_note
from ._resolve import resolve as resolve
from ._run import Run as Run
from ._search import candidates as candidates
from ._sweep import (
    devices_for as devices_for,
    entry_for as entry_for,
    plan_cell as plan_cell,
    run_jobs as run_jobs,
    sweep as sweep,
)
from ._timeline import timeline as timeline, windows as windows
from ._train import train as train
from ._workers import Job as Job

from cdelib.acia.erm import ERM as ERM, ImageBatch as ImageBatch, ImageMethod as ImageMethod, Outputs as Outputs

from .base import Batch as Batch, Method as Method, Setup as Setup, TrainContext as TrainContext
from .cde import CDE as CDE, PatchCDE as PatchCDE

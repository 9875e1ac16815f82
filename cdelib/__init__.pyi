from . import data as data, losses as losses, methods as methods, models as models, world as world
from ._util import CdelibError as CdelibError, CdelibWarning as CdelibWarning
from ._version import __version__ as __version__
from .analysis import Report as Report, report as report
from .data import Images as Images, Pairs as Pairs, check as check, load_images as load_images, load_pairs as load_pairs
from .experiments import ImageRun as ImageRun, Run as Run, ask as ask, load as load, sweep as sweep, train as train
from .methods import Method as Method
from .settings import Options as Options
from .study import Study as Study

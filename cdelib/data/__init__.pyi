from .dataset import PairDataset as PairDataset
from .splits import Parts as Parts, split as split

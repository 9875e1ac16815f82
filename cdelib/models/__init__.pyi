from ._alignment import centres as centres
from ._backbones import Backbone as Backbone, Features as Features
from ._change import Change as Change, ChangeFinder as ChangeFinder, halves as halves
from ._fast.cut import cut_backbone as cut_backbone
from ._fast.delta_heads import with_backbone_applied as with_backbone_applied
from ._heads import CODE_WIDTH as CODE_WIDTH, PairHead as PairHead, mlp as mlp, pooled_code as pooled_code
from ._hub import fingerprint as fingerprint, read_tensors as read_tensors, write_tensors as write_tensors
from ._low_level import LowLevel as LowLevel
from ._matching import OFFSETS as OFFSETS, REACH as REACH, MatchFinder as MatchFinder, Reading as Reading
from ._networks import PIXELS as PIXELS, NetworkSpec as NetworkSpec, build as build, pretrained as pretrained
from ._readers import RidgeReader as RidgeReader, reader_weights as reader_weights
from ._slots import (
    SLOT_WIDTH as SLOT_WIDTH,
    FeatureAutoencoder as FeatureAutoencoder,
    PixelAutoencoder as PixelAutoencoder,
    SlotAutoencoder as SlotAutoencoder,
)
from ._text import embed_phrases as embed_phrases
from .delta import GlobalDeltaModel as GlobalDeltaModel, PatchDeltaModel as PatchDeltaModel

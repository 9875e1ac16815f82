from ._inspect import check as check, report_on as report_on
from ._load import load_pairs as load_pairs
from ._near_copies import near_copies_across as near_copies_across
from ._opposites import are_presets as are_presets, resolve_opposites as resolve_opposites
from ._pairs import Pairs as Pairs
from ._split_earlier import earlier_split as earlier_split
from ._split_index import (
    PARTS as PARTS,
    UNUSED as UNUSED,
    PairIndex as PairIndex,
    Split as Split,
    index_pairs as index_pairs,
)
from ._used_pictures import UsedSample as UsedSample, read_used as read_used, write_used as write_used
from ._view_cache import PairViews as PairViews, View as View, ViewCache as ViewCache
from .dataset import PairDataset as PairDataset
from .images._images import Images as Images, SampleRequest as SampleRequest, Samples as Samples
from .images._load import (
    BALLS as BALLS,
    FROM_DIGITS as FROM_DIGITS,
    holds_images as holds_images,
    load_data as load_data,
    load_images as load_images,
)
from .images._table import TABLE_DEFAULTS as TABLE_DEFAULTS, ImageTable as ImageTable
from .media._contact_sheet import contact_sheet as contact_sheet
from .media._difference import difference as difference
from .media._frames import (
    Frame as Frame,
    content_key as content_key,
    read_frame as read_frame,
    read_stored as read_stored,
)
from .media._video import duration as duration
from .media._views import (
    Box as Box,
    as_image as as_image,
    box_region as box_region,
    mask_view as mask_view,
    parse_box as parse_box,
    view as view,
)
from .public._camelyon import CAMELYON_DEFAULTS as CAMELYON_DEFAULTS, find_camelyon as find_camelyon
from .public._grounding import score_epic as score_epic
from .public._named import (
    NAMED_IMAGES as NAMED_IMAGES,
    SOURCES as SOURCES,
    fetch_named as fetch_named,
    is_here as is_here,
    is_named as is_named,
    phrases_for as phrases_for,
)
from .public._procthor import find_houses as find_houses
from .splits import Parts as Parts, draw_split as draw_split, draw_splits as draw_splits, split as split
from .tables._draft import (
    append_pairs as append_pairs,
    draft_pairs as draft_pairs,
    table_for as table_for,
    write_update as write_update,
)
from .tables._labels import comparable_label as comparable_label, name_key as name_key
from .tables._pair_table import named_frame as named_frame
from .tables._phrases import (
    EVERYDAY as EVERYDAY,
    NO_CHANGE as NO_CHANGE,
    Actions as Actions,
    read_actions as read_actions,
)
from .tables._table import read_table as read_table
from .tables._table_text import encoding_of as encoding_of
from .tables._table_writing import (
    TABLE_FORMATS as TABLE_FORMATS,
    csv_text as csv_text,
    table_bytes as table_bytes,
    unguard as unguard,
    write_table as write_table,
)

from ._calibration import calibration_error as calibration_error
from ._comparison import (
    Row as Row,
    Table as Table,
    labelled as labelled,
    mean_and_spread as mean_and_spread,
    paired_difference as paired_difference,
    shared_runs as shared_runs,
    tables as tables,
)
from ._formats import TextTable as TextTable, as_markdown as as_markdown, as_text as as_text, with_spread as with_spread
from ._geometry import (
    cosine as cosine,
    mean_deltas as mean_deltas,
    nearest_neighbours as nearest_neighbours,
    outcome_cosines as outcome_cosines,
    umap_projection as umap_projection,
    unit as unit,
)
from ._heat import draw_heat as draw_heat, enlarged as enlarged, sharpened as sharpened
from ._image_metrics import (
    accuracy_scores as accuracy_scores,
    environment_independence as environment_independence,
    intervention_robustness as intervention_robustness,
    is_right as is_right,
    low_level_invariance as low_level_invariance,
)
from ._intervals import LEAST_OVERLAP as LEAST_OVERLAP, half_width as half_width, over_splits as over_splits
from ._metrics import score as score
from ._page import report_page as report_page
from ._plots import (
    confusion_picture as confusion_picture,
    timeline_picture as timeline_picture,
    without_glyph_warnings as without_glyph_warnings,
)
from ._probe import linear_probe as linear_probe
from ._properties import (
    active_share as active_share,
    mean_cosine as mean_cosine,
    moved_share as moved_share,
    rotated as rotated,
)
from ._prototypes import best_two as best_two, prototype as prototype
from ._report import Report as Report, report as report
from ._segments import best_overlap as best_overlap, foreground_agreement as foreground_agreement, tiles as tiles
from ._summary import (
    aligned as aligned,
    breakdowns as breakdowns,
    caveats as caveats,
    heading as heading,
    machine_name as machine_name,
    score_tables as score_tables,
    split_lines as split_lines,
    summary as summary,
)

from .cache import Cache as Cache, cache_folder as cache_folder
from .console import (
    lock_bars_within_this_process as lock_bars_within_this_process,
    progress as progress,
    say as say,
    show as show,
    silenced as silenced,
    tell as tell,
)
from .edits import (
    MEASURE_CODE as MEASURE_CODE,
    PACKAGE as PACKAGE,
    RUN_CODE as RUN_CODE,
    STARTED as STARTED,
    edits_to as edits_to,
    needs_restart as needs_restart,
    refuse_edits_since_import as refuse_edits_since_import,
)
from .errors import CdelibError as CdelibError, CdelibWarning as CdelibWarning, did_you_mean as did_you_mean
from .files import (
    PARTIAL_SUFFIX as PARTIAL_SUFFIX,
    atomic_write as atomic_write,
    cannot_write as cannot_write,
    digest as digest,
    read_json as read_json,
    utf8 as utf8,
    write_json as write_json,
    write_text as write_text,
)
from .fonts import drawable as drawable
from .outputs import Output as Output
from .wording import counted as counted, listed as listed, printable as printable, rows_named as rows_named

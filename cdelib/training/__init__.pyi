from ._activations import (
    Activations as Activations,
    activations as activations,
    activations_of as activations_of,
    allocate as allocate,
    batch_size_for as batch_size_for,
    encode as encode,
    encode_any as encode_any,
    encoding_key as encoding_key,
    mask_shares as mask_shares,
    sample_activations as sample_activations,
)
from ._checkpoint import load_state as load_state, save_state as save_state
from ._hardware import (
    DTYPES as DTYPES,
    can_compile_for as can_compile_for,
    choose_device as choose_device,
    choose_precision as choose_precision,
    compute_context as compute_context,
    describe_hardware as describe_hardware,
)
from ._loop import Callback as Callback, DivergedError as DivergedError, Epochs as Epochs, fit as fit
from ._pretraining import pretrain as pretrain
from ._warnings import collapse_warnings as collapse_warnings, optimizer_warnings as optimizer_warnings

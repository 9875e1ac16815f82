from ._named import (
    WORLD_NAMES as WORLD_NAMES,
    WORLD_PAIRS as WORLD_PAIRS,
    is_world_name as is_world_name,
    named_world as named_world,
)
from ._render import render as render
from ._settings import VERSION as VERSION, Settings as Settings
from ._twins import FACTORS as FACTORS, twins as twins

"""Where cdelib keeps whatever it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("CDELIB_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("cdelib")

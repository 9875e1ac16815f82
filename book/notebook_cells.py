"""Write the generated cells of the notebooks."""

import json
import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def with_repository(notebook: str) -> str:
    """The text of a notebook whose install cell has the address from `_config.yml`."""
    url = yaml.safe_load((ROOT / "_config.yml").read_bytes())["repository"]["url"]
    line = json.dumps(f"repository = {json.dumps(url)}")[:-1]
    return re.sub(r'"repository = \\".*?\\"', lambda _: line, notebook)


if __name__ == "__main__":
    for path in ROOT.glob("notebooks/*.ipynb"):
        if (new := with_repository(old := path.read_text(encoding="utf-8"))) != old:
            path.write_text(new, encoding="utf-8")

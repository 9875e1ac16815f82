"""A notebook's globals, as they are after its parameters cell and papermill's."""

CELL = """
data: list[str] = ["world-single"]
profile: str = "smoke"
alpha_contrast: list[float] = []
methods: list = ["cde"]
split_seeds: list[int] = [0, 1]
seeds: list[int] = [0]
shift: str = "systematic"
settings: dict = {}
retrain: bool = False
publish: bool = False
"""


def namespace(**passed):
    cells = ["", CELL, "# Parameters\n" + "".join(f"{name} = {value!r}\n" for name, value in passed.items())]
    names = {"In": cells}
    for cell in cells:
        exec(cell, names)
    return names

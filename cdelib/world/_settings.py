"""What decides a world's content."""

import numbers
from dataclasses import asdict, dataclass
from typing import Any

from cdelib._util import CdelibError, did_you_mean

# Raise this with any change that alters a scene or a pixel: results on two versions do not compare.
VERSION = 1
FORMAT = 1
SCENES = ("single", "multi", "moving")


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    span = f"of at least {least}" if most is None else f"from {least} to {most}"
    raise CdelibError(f"{name} cannot be {value!r}. Give a whole number {span}.")


@dataclass(frozen=True)
class Settings:
    scene: str = "single"
    seed: int = 0
    size: int = 224
    steps: int = 1
    strength: float = 1.0

    def identity(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, **asdict(self)}


def validated_settings(scene: str, seed: int, size: int, steps: int, strength: float) -> Settings:
    if scene not in SCENES:
        raise CdelibError(
            f"There is no scene {scene!r}.{did_you_mean(str(scene), SCENES)} Choose from {', '.join(SCENES)}."
        )
    if isinstance(strength, bool) or not isinstance(strength, int | float | numbers.Real) or not 0 <= strength <= 3:
        raise CdelibError(f"strength cannot be {strength!r}. Give a number from 0 to 3.")
    if strength != 1 and scene != "moving":
        raise CdelibError(f"strength has no effect on the scene {scene!r}. Leave it out, or choose the scene 'moving'.")
    return Settings(
        scene,
        whole_number("seed", seed, 0),
        whole_number("size", size, 64, 1024),
        whole_number("steps", steps, 1, 100),
        float(strength),
    )

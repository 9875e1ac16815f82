"""One scene's sequence of actions. It depends only on the settings and the scene's number."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from cdeworld.catalogue import KINDS
from cdeworld.frame import Frame, SceneState
from cdeworld.kinds import ACTIONS, Kind
from cdeworld.layout import random_layout
from cdeworld.motion import with_motion
from cdeworld.room import random_light
from cdeworld.settings import Settings

# A change is visible if this share of the frame lies on the object and moves by this much in some channel.
_VISIBLE_SHARE = {"single": 0.012, "multi": 0.003, "moving": 0.003}
_VISIBLE_LEVELS = 28


@dataclass(frozen=True)
class Step:
    action: str
    index: int  # of the acted-on item in the layout
    before: Frame
    after: Frame


def first_action(seed: int, number: int) -> tuple[str, Kind]:
    """A scene's first action and class. Every run of seven scenes holds each action once."""
    block, place = divmod(number, len(ACTIONS))
    action = Random(f"actions {seed} {block}").sample(list(ACTIONS), len(ACTIONS))[place]
    return action, Random(f"class {seed} {number}").choice([k for k in KINDS.values() if k.affords(action)])


def _differ_visibly(a: Frame, b: Frame, index: int, scene: str) -> bool:
    one, other = a.thumbnail, b.thumbnail
    on_object = (one.instances == index + 1) | (other.instances == index + 1)
    changed = np.abs(one.colours.astype(int) - other.colours).max(axis=2) >= _VISIBLE_LEVELS
    present = min((picture.instances == index + 1).mean() for picture in (one, other))
    return bool((changed & on_object).mean() >= _VISIBLE_SHARE[scene] and present >= _VISIBLE_SHARE[scene] / 2)


class _Scene:
    def __init__(self, settings: Settings, action: str, kind: Kind, key: str) -> None:
        self.settings = settings
        # Separate random streams, so that the room and the view say nothing about the action.
        rng = Random(f"room {key}")
        self.layout = random_layout(kind, settings.scene == "single", rng)
        self.light, self.person = random_light(self.layout.room, rng), rng.getrandbits(48)
        self.choices, self.motion = Random(f"states {key}"), Random(f"motion {key}")
        others = [item.kind.random_state(self.choices) for item in self.layout.items[1:]]
        self.start = SceneState(
            self.layout, (kind.state_before(action, self.choices), *others), self.layout.camera, self.light
        )
        self.moves = settings.scene == "moving" and settings.strength > 0

    def _with_motion(self, scene_state: SceneState) -> SceneState | None:
        if not self.moves:
            return scene_state
        return with_motion(scene_state, self.light, self.person, self.settings.strength, self.motion)

    def _visible_step(self, before: Frame, action: str, index: int) -> Step | None:
        """The step, if its change shows from the viewpoints of both of its frames."""
        after = Frame(before.scene_state.after(action, index), before)
        if not _differ_visibly(before, after, index, self.settings.scene):
            return None
        if not self.moves:
            return Step(action, index, before, after)
        for _ in range(3):
            if scene_state := self._with_motion(after.scene_state):
                after = Frame(scene_state, after)
                unchanged = Frame(replace(scene_state, states=before.scene_state.states), after)
                if _differ_visibly(unchanged, after, index, self.settings.scene):
                    return Step(action, index, before, after)
        return None

    def _next_actions(self, frame: Frame) -> Iterator[tuple[str, int]]:
        """The possible next actions in random order, each with the objects in view that allow it."""
        areas = np.bincount(frame.thumbnail.instances.ravel(), minlength=len(self.layout.items) + 1)[1:]
        actors = (
            [0] if self.settings.scene == "single" else np.flatnonzero(areas[: len(self.layout.items)] > 12).tolist()
        )
        for action in self.choices.sample(list(ACTIONS), len(ACTIONS)):
            for index in self.choices.sample(actors, len(actors)):
                kind, state = self.layout.items[index].kind, frame.scene_state.states[index]
                in_pieces = kind.shatters and state.broken
                if kind.allows(action, state) and not (in_pieces and action in ("open", "close")):
                    yield action, index

    def steps_from(self, action: str) -> list[Step] | None:
        scene_state = self._with_motion(self.start)
        step = scene_state and self._visible_step(Frame(scene_state), action, 0)
        steps = []
        while step:
            steps.append(step)
            if len(steps) == self.settings.steps:
                return steps
            frame = step.after
            step = next(filter(None, (self._visible_step(frame, *move) for move in self._next_actions(frame))), None)
        return None


def episode(settings: Settings, number: int, first: tuple[str, Kind] | None = None) -> list[Step]:
    """The steps of that scene. A room that hides the change is redrawn; the action and the class stay."""
    action, kind = first or first_action(settings.seed, number)
    for attempt in range(300):
        if steps := _Scene(settings, action, kind, f"{settings.seed} {number} {attempt}").steps_from(action):
            return steps
    raise RuntimeError(f"'{action}' never shows on a {kind.name}. Make the part that changes larger.")

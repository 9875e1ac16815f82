"""Object classes, their states, and the actions that change those states."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from cdeworld.model import Model

# Each action sets one state to one value.
ACTIONS = {
    "open": ("open", True),
    "close": ("open", False),
    "turn_on": ("on", True),
    "turn_off": ("on", False),
    "clean": ("dirty", False),
    "dirty": ("dirty", True),
    "break": ("broken", True),
}
ROOMS = ("kitchen", "living room", "bedroom", "bathroom")

# Standing against a wall, hung on one, on top of furniture, or anywhere on the floor.
Place = Literal["wall", "hung", "top", "floor"]
Builder = Callable[["Model"], None]


@dataclass(frozen=True)
class State:
    open: bool = False
    on: bool = False
    dirty: bool = False
    broken: bool = False

    def after(self, action: str) -> "State":
        name, value = ACTIONS[action]
        return replace(self, **{name: value})


@dataclass(frozen=True)
class Kind:
    name: str
    build: Builder
    place: Place
    states: tuple[str, ...]
    rooms: tuple[str, ...]
    shatters: bool  # breaks into pieces; otherwise its glass cracks
    from_above: bool  # is flat or hollow, and best seen from above
    hidden_when_shut: tuple[str, ...]  # states that show only while it is open

    @property
    def extreme_states(self) -> list[State]:
        """The states in which this object takes the most space."""
        opens = "open" in self.states
        states = [State(), State(open=opens, on="on" in self.states)]
        if self.shatters:
            states += [State(broken=True), State(broken=True, open=opens)]
        return list(dict.fromkeys(states))

    def affords(self, action: str) -> bool:
        return ACTIONS[action][0] in self.states

    def allows(self, action: str, state: State) -> bool:
        name, value = ACTIONS[action]
        hidden = name in self.hidden_when_shut and not state.open
        return self.affords(action) and getattr(state, name) != value and not hidden

    def random_state(self, rng: Random) -> State:
        chances = {"open": 0.35, "on": 0.35, "dirty": 0.25, "broken": 0.12}
        return State(**{name: rng.random() < chances[name] for name in self.states})

    def state_before(self, action: str, rng: Random) -> State:
        """A state that allows the action and is otherwise random, so that one frame says little."""
        name, value = ACTIONS[action]
        state = replace(self.random_state(rng), **{name: not value})
        if self.shatters:
            state = replace(state, broken=False)
        return replace(state, open=True) if name in self.hidden_when_shut else state


KINDS: dict[str, Kind] = {}


def kind(
    place: Place,
    states: str = "",
    *,
    rooms: str = ", ".join(ROOMS),
    shatters: bool = False,
    from_above: bool = False,
    hidden_when_shut: str = "",
) -> Callable[[Builder], Builder]:
    """Register a function that builds one object class. A class without states is only scenery."""

    def register(build: Builder) -> Builder:
        KINDS[build.__name__] = Kind(
            build.__name__,
            build,
            place,
            tuple(states.split()),
            tuple(rooms.split(", ")),
            shatters,
            from_above,
            tuple(hidden_when_shut.split()),
        )
        return build

    return register

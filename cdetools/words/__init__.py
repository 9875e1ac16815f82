"""Naming an action from phrases alone: `ask`, and the method `words`.

This file has its settings and its entry in the list of methods. It imports no torch, so `--help` is quick.
"""

from typing import Any

from pydantic import Field, field_validator

from cdelib.settings import Options


class WordsOptions(Options):
    actions: Any = None
    """A YAML file, or a dictionary, with each action's phrases for before and after. Built-in names need none."""
    object: str | None = Field(None, max_length=200)
    """What was acted on, in a word or two."""
    shots: int = Field(0, ge=0)
    """How many training pairs of each action are blended with its phrases."""

    @field_validator("actions")
    @classmethod
    def _phrases_not_path(cls, given: Any) -> Any:
        from cdetools.words.phrases import read_actions

        return None if given is None else read_actions(given)


METHODS = {"words": ("cdetools.words.method:Words", WordsOptions)}

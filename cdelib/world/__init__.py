"""A built-in world of rendered rooms, in which one action changes one object between two frames."""

from cdelib.world._render import render

__all__ = ["render"]

"""Every object class. Importing a module here registers the classes that it builds."""

from cdelib.world._catalogue import appliances, belongings, fixtures, furniture, lights, scenery, tableware
from cdelib.world._kinds import KINDS as _REGISTERED

__all__ = ["KINDS", "appliances", "belongings", "fixtures", "furniture", "lights", "scenery", "tableware"]

# Sorted, so that the random choice of a class does not depend on the order of imports.
KINDS = dict(sorted(_REGISTERED.items()))

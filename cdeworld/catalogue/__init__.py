"""Every object class. Importing a module here registers the classes that it builds."""

from cdeworld.catalogue import appliances, belongings, fixtures, furniture, lights, scenery, tableware  # noqa: F401
from cdeworld.kinds import KINDS as _REGISTERED

# Sorted, so that the random choice of a class does not depend on the order of imports.
KINDS = dict(sorted(_REGISTERED.items()))

"""The renderer of the built-in world: rooms in which one action changes one object. It imports nothing of cdelib."""

"""ACIA and its baselines: a label from one image, across environments. Private; see `cdelib.train`."""

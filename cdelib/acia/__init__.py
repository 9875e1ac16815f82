"""ACIA, for single images across environments: its networks, objectives, baselines, measures and data."""

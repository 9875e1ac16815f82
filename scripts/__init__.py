"""Tools for keeping the repository."""

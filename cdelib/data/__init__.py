"""Pair tables, images, video and the public benchmarks' own folders."""

__all__: list[str] = []

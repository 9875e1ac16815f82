"""Drafting a pair table from a folder of photos, adding to it, and scoring EPIC-KITCHENS with a detector."""

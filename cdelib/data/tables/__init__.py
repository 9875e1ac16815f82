"""Reading, writing and drafting tables."""

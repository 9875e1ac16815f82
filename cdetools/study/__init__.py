"""A notebook's parameters, its stored results, and the rule for verdicts."""

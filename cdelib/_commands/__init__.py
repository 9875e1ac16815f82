"""One module for each group of commands. Each imports its heavy needs only when it runs."""

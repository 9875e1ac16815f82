"""What is particular to a run on single images."""

"""What is particular to a run on before and after pairs."""

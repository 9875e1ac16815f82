"""What several features need: arguments, output files, and drawing."""

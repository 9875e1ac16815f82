"""Single images with a label and an environment."""

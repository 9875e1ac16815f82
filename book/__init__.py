"""The scripts that run the notebooks and write the book's generated parts."""

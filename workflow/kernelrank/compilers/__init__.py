"""Compiling variants, with no GPU needed."""

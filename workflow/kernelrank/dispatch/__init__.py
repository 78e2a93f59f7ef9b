"""Calling the best variant for the arrays at hand. An export holds a copy, so this imports nothing but `nesting`."""

"""Choosing which points of a large space to measure, and reading what they show."""

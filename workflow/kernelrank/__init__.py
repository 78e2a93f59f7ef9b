"""Check, time, profile and rank versions of a GPU kernel, and explain the differences."""

__version__ = "0.1.0"

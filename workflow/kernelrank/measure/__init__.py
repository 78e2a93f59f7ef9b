"""Checks, timing and machine facts: the only code that runs variants."""

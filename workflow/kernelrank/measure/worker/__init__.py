"""The process in which variants run, and the supervisor that outlives it."""

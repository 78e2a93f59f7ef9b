"""Studies to jobs: their keys, what is current, and where results go."""

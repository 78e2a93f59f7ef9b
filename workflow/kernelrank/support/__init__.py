"""Plumbing that knows nothing of studies: errors, files, processes, units."""

"""A trace's events to its tables, its split of time and its findings."""

"""Pure functions from measurements to conclusions: statistics, ranks, causes and verdicts."""

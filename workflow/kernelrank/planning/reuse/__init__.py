"""Learning what a run depended on, and holding its result against that."""

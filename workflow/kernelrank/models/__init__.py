"""A torch model as a study: its step, its sites, their captured calls, and the way of the winners back into it."""

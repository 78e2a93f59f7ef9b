"""The card: what it is, who may use it, and the kernels that run on it."""

"""Reading hardware counters: what limits a kernel, what it wastes, and how two kernels differ."""

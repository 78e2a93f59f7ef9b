"""KernelBench: a `Model` with `get_inputs` and `get_init_inputs`, and solutions that have a `ModelNew`."""

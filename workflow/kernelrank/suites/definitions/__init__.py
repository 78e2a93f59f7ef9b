"""SOL-ExecBench and flashinfer-bench: a definition, its workloads and its solutions, all in nearly the same JSON."""

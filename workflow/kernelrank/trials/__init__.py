"""Quick verdicts with no workflow: `kernelrank try`, and `api.bench`."""

"""Running NVIDIA's tools around a variant, and reading what they write."""

"""Check, time, profile and rank versions of a GPU kernel, and explain the differences."""

__version__ = "0.1.0"


def rules_path() -> str:
    """The Snakemake rules, for a Snakefile to include."""
    from kernelrank.support import files

    return str(files.packaged("rules") / "all.smk")

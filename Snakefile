# The studies are in config/variants.yaml. Run: snakemake --cores 1 report
import kernelrank


include: kernelrank.rules_path()

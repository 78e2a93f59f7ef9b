"""Record the planted faults again. Run it in the repository's root, on a machine with a GPU, nvcc, nsys and ncu."""

import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

from kernelrank.profilers.nsys import command
from kernelrank.profilers.nsys.extract import extract
from kernelrank.support import tools
from kernelrank.support.scrub import scrubber

HERE = Path("tests/faults")
REPORTS = "cuda_gpu_kern_sum,cuda_api_sum,cuda_gpu_mem_time_sum,cuda_gpu_mem_size_sum"


def record_timelines(folder):
    nsys, program = tools.find("nsys"), folder / "timeline"
    subprocess.run([tools.find("nvcc"), "-O2", "-arch=native", HERE / "timeline.cu", "-o", program], check=True)
    for level in ("node", "graph"):
        report = folder / f"{level}.nsys-rep"
        wrapper = [word.replace("graph-trace=node", f"graph-trace={level}") for word in command.wrapper(nsys, report)]
        subprocess.run([*wrapper, program], check=True, env=command.environment(), stdout=subprocess.DEVNULL)
        (HERE / f"{level}.sqlite.xz").write_bytes(lzma.compress(extract(report.with_suffix(".sqlite"), scrubber())))
    stats = [nsys, "stats", "-q", "-r", REPORTS, "-f", "csv", "-o", HERE / "node", "--force-overwrite=true"]
    subprocess.run([*stats, folder / "node.sqlite"], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record_timelines(Path(scratch))
    config = HERE / "variants.yaml"
    subprocess.run(
        [sys.executable, "-m", "snakemake", "report", "-c", "4", "--config", f"variants={config}"], check=True
    )
    subprocess.run([sys.executable, "-m", "kernelrank", "record", "--config", config], check=True)

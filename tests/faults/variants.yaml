# Each variant is named after the finding that it must get first. The twins must get none.
studies:
  faults:
    problem: tests/faults/problem.py
    recording: tests/faults/recording
    sizes: {only: {n: 8192}}
    counters: true
    variants:
      twin: &tiled {source: tests/faults/inside.cu, kernel: "tiled<1, 1>", grid: [n / 32, n / 32], block: [32, 4]}
      uncoalesced: {source: tests/faults/inside.cu, kernel: uncoalesced, threads: [n, n], block: [32, 4]}
      low_occupancy: {<<: *tiled, shared_bytes: 90000}
      bank_conflicts: {<<: *tiled, kernel: "tiled<0, 4>"}
      registers_twin: &registers {<<: *tiled, kernel: through_registers, block: 32}
      register_spill: {<<: *registers, flags: --maxrregcount=24}

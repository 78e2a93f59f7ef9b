# A fault is named after the finding that it must get first, and a comment of that name marks its line in the source.
# Its twin is the variant NAME_twin, or else `twin`.
studies:
  transposition:
    <<: &planted {counters: true, sanitize: false, time_budget: 0.2}
    problem: tests/faults/problem.py
    recording: tests/faults/recordings/transposition
    sizes: {only: {n: 8192}}
    variants:
      twin: &tiled {source: tests/faults/inside.cu, kernel: "tiled<1, 1>", grid: [n / 32, n / 32], block: [32, 4]}
      uncoalesced: {source: tests/faults/inside.cu, kernel: uncoalesced, threads: [n, n], block: [32, 4]}
      low_occupancy: {<<: *tiled, shared_bytes: 90000}
      bank_conflict: {<<: *tiled, kernel: "tiled<0, 4>"}
      register_spill_twin: &registers {<<: *tiled, kernel: through_registers, block: 32}
      register_spill: {<<: *registers, flags: --maxrregcount=24}
      uncoalesced_in_triton_twin: &triton {source: tests/faults/in_triton.py, arrays: torch, params: {ROWS: 32}}
      uncoalesced_in_triton: {<<: *triton, params: {ROWS: 1}}

  arithmetic:
    <<: *planted
    problem: tests/faults/recurrence.py
    recording: tests/faults/recordings/arithmetic
    sizes: {only: {n: 2**22, steps: 1024}}
    tolerance: 0.001
    variants:
      twin: &selecting {source: tests/faults/recurrence.cu, kernel: selecting<float>, grid: n / 256, block: 256}
      divergence: {<<: *selecting, kernel: branching<1024>}
      double_precision: {<<: *selecting, kernel: selecting<double>}
      # An H100 or H200 has 132 multiprocessors, and this much shared memory lets each hold one block.
      tail_wave: {<<: *selecting, grid: 140, block: 1024, shared_bytes: 120000}

  streaming:
    <<: *planted
    problem: tests/faults/recurrence.py
    recording: tests/faults/recordings/streaming
    sizes: {only: {n: 2**26, steps: 1}}
    variants:
      twin: {source: tests/faults/recurrence.cu, kernel: four_at_a_time, threads: n / 4, block: 256}
      latency_bound: {source: tests/faults/recurrence.cu, kernel: one_at_a_time, grid: 528, block: 128}

  sums:
    <<: *planted
    problem: tests/faults/sums.py
    recording: tests/faults/recordings/sums
    sizes: {only: {rows: 2**17, columns: 1024}}
    variants:
      twin: {source: tests/faults/sums.cu, kernel: warp_for_a_row, threads: 32 * rows, block: 256}
      uncoalesced: {source: tests/faults/sums.cu, kernel: thread_for_a_row, threads: rows, block: 256}
      barrier_wait: {source: tests/faults/sums.cu, kernel: one_thread_adds, grid: rows, block: 256}

  histogram:
    <<: *planted
    problem: tests/faults/histogram.py
    recording: tests/faults/recordings/histogram
    sizes: {only: {n: 2**25}}
    variants:
      twin:
        source: tests/faults/histogram.cu
        block: 256
        launches: [{kernel: clear, grid: 1}, {kernel: in_shared, grid: 1056}]
      atomic_contention:
        source: tests/faults/histogram.cu
        block: 256
        launches: [{kernel: clear, grid: 1}, {kernel: in_global, grid: 1056}]

  product:
    <<: *planted
    problem: tests/faults/product.py
    recording: tests/faults/recordings/product
    sizes: {only: {n: 4096}}
    tolerance: 0.001
    variants:
      twin: &wmma {source: tests/faults/product.cu, kernel: with_wmma, grid: [n / 64, n / 64], block: 128}
      tensor_cores_unused: {<<: *wmma, kernel: with_fma}

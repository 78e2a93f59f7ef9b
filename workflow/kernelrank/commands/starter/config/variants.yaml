# yaml-language-server: $schema=variants.schema.json
studies:
  saxpy:
    problem: kernels/saxpy/problem.py
    sizes:
      small: {n: 2**16}
      large: {n: 2**22}
    check_sizes: [{n: 1}, {n: 1009}]
    baseline: numpy
    variants:
      numpy:
        source: kernels/saxpy/with_temporary.py
        arrays: numpy
      numpy_in_place:
        source: kernels/saxpy/in_place.py
        arrays: numpy
      cuda:
        source: kernels/saxpy/saxpy.cu
        threads: n
        block: BLOCK
        params: {BLOCK: [128, 256, 512]}
    targets:
      - {variant: best, speedup: ">= 1.0"}

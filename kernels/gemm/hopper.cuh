// Hopper's instructions, one function each: barriers in shared memory, the tensor copy engine (TMA), and wgmma.
#pragma once
#include <cuda.h>
#include <cuda_bf16.h>

#include <cstdint>

using bf16 = __nv_bfloat16;

// TMA and wgmma both permute the 16-byte chunks of rows of this many values, in patterns of eight rows.
constexpr int SWIZZLED_WIDTH = 64, PATTERN_BYTES = 8 * SWIZZLED_WIDTH * sizeof(bf16);

__device__ inline uint32_t address_of(const void* in_shared) { return __cvta_generic_to_shared(in_shared); }

// It opens once all arrivals and all expected bytes are there, and then begins its next phase.
struct Barrier {
  uint64_t state;

  __device__ void begin(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_of(this)), "r"(arrivals));
  }
  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_of(this)), "r"(bytes)
                 : "memory");
  }
  __device__ void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_of(this)) : "memory"); }
  __device__ void arrive_in(int block) {
    uint32_t remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address_of(this)), "r"(block));
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory");
  }
  __device__ void wait(int phase) {
    uint32_t open;
    do
      asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                   : "=r"(open)
                   : "r"(address_of(this)), "r"(phase)
                   : "memory");
    while (!open);
  }
};

// Makes a thread's ordinary writes to shared memory visible to the copy engine.
__device__ inline void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Lets the next kernel start its blocks, and waits until the one before has finished.
__device__ inline void wait_for_inputs() {
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
}

// For copies of `box_rows` × SWIZZLED_WIDTH values. What lies outside the matrix is read as zero, and not written.
inline CUtensorMap tensor_map(const bf16* matrix, int rows, int columns, int box_rows) {
  const cuuint64_t shape[] = {cuuint64_t(columns), cuuint64_t(rows)}, row_bytes = columns * sizeof(bf16);
  const cuuint32_t box[] = {SWIZZLED_WIDTH, cuuint32_t(box_rows)}, steps[] = {1, 1};
  CUtensorMap map{};
  cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, const_cast<bf16*>(matrix), shape, &row_bytes, box,
                         steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                         CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

// The copy engine reads a map from memory, which a block can start while it sets up its barriers.
__device__ inline void prefetch(const CUtensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

__device__ inline void load_box(bf16* to, const CUtensorMap& map, int row, int column, Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          address_of(to)),
      "l"(&map), "r"(column), "r"(row), "r"(address_of(&done))
      : "memory");
}

// One read of L2, which arrives at the same address and barrier in each of the cluster's first `blocks`.
__device__ inline void share_box(bf16* to, const CUtensorMap& map, int row, int column, Barrier& done, int blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(address_of(to)),
      "l"(&map), "r"(column), "r"(row), "r"(address_of(&done)), "h"(uint16_t((1 << blocks) - 1))
      : "memory");
}

__device__ inline void store_box(const bf16* from, const CUtensorMap& map, int row, int column) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), "r"(column),
               "r"(row), "r"(address_of(from))
               : "memory");
  asm volatile("cp.async.bulk.commit_group;");
}

// Until no more than so many of this thread's stores still read shared memory.
template <int PENDING>
__device__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Tells wgmma where a swizzled tile begins, and how far apart its patterns are.
__device__ inline uint64_t descriptor(const bf16* tile) {
  return (address_of(tile) & 0x3ffff) >> 4 | 1ull << 16 | uint64_t(PATTERN_BYTES >> 4) << 32 | 1ull << 62;
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)
#define FIRST_64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SECOND_64 \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

// Four warps start a 64 × N × 16 product, of which a thread holds N / 2 sums. Without `add`, it replaces them.
__device__ inline void wgmma(float (&sums)[64], uint64_t a, uint64_t b, int add) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {" FIRST_64
               "}, %64, %65, p, 1, 1, 0, 0;}"
               : SUMS_64(0)
               : "l"(a), "l"(b), "r"(add));
}

__device__ inline void wgmma(float (&sums)[128], uint64_t a, uint64_t b, int add) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %130, 0; wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {" FIRST_64
               ", " SECOND_64 "}, %128, %129, p, 1, 1, 0, 0;}"
               : SUMS_64(0), SUMS_64(64)
               : "l"(a), "l"(b), "r"(add));
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from reading the sums before the wait.
template <int COUNT>
__device__ void finish_products(float (&sums)[COUNT]) {
  wait_for_products<0>();
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

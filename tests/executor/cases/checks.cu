// Each kernel runs as <<<2, 64>>>(out), where `out` is 256 zeros. A line marked "expect" must be
// named by a finding of that rule, and nothing else may be found.
#include <cooperative_groups.h>
#include <cuda_awbarrier_primitives.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cassert>
#include <cstdio>

namespace cg = cooperative_groups;

#define T threadIdx.x
#define G (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void missing_barrier(int *out) {
  __shared__ int s[64];
  s[T] = T;           // expect data-race
  out[G] = s[63 - T]; // expect data-race
}

__global__ void race_that_our_order_hides(int *out) {
  __shared__ int s;
  if (T == 0)
    s = 1;    // expect data-race
  out[G] = s; // expect data-race
}

__global__ void write_after_many_reads(int *out) {
  __shared__ int s;
  if (T == 0)
    s = 1;
  __syncthreads();
  out[G] = s; // expect data-race
  __syncwarp();
  if (T == 63)
    s = 2; // expect data-race
}

__global__ void vote_orders_nothing(int *out) {
  __shared__ int s[64];
  s[T] = T; // expect data-race
  const unsigned all = __ballot_sync(~0u, true);
  __shfl_sync(all, 0, 0);
  out[G] = s[T ^ 1]; // expect data-race
}

__global__ void syncwarp_orders_its_lanes(int *out) {
  __shared__ int s[64];
  s[T] = T;
  __syncwarp(0xffffu << (T & 16));
  out[G] = s[T ^ 15];
}

__global__ void syncwarp_orders_no_other_lanes(int *out) {
  __shared__ int s[64];
  s[T] = T; // expect data-race
  __syncwarp(0xffffu << (T & 16));
  out[G] = s[T ^ 16]; // expect data-race
}

__global__ void volatile_is_not_in_step(int *out) {
  __shared__ volatile int s[64];
  s[T] = T;
  __syncthreads();
  if (T < 16)
    s[T] += s[T + 1]; // expect data-race
}

__global__ void neighbouring_bytes(int *out) {
  __shared__ char s[64];
  s[T] = T;
  reinterpret_cast<char *>(out)[G] = s[T];
  reinterpret_cast<__half *>(out + 64)[G] = 1.0f;
}

__global__ void between_blocks(int *out) {
  if (T == 0)
    out[0] += 1; // expect data-race
}

__global__ void same_value(int *out) {
  out[0] = 7; // expect same-value-store
}

__global__ void inside_a_library(int *out) {
  if (out[0] < 5)         // expect data-race
    atomicMax(out, 1 + T); // expect data-race
}

__global__ void atomic_of_too_narrow_a_scope(int *out) {
  atomicAdd_block(out + 1 + blockIdx.x, 1);
  atomicAdd_block(out, 1); // expect data-race
}

__global__ void compare_and_swap_loop(int *out) {
  int seen = *out, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(out, assumed, assumed + 2);
  } while (seen != assumed);
}

__global__ void last_block(int *out) {
  __shared__ bool is_last;
  out[1 + G] = T;
  __threadfence();
  __syncthreads();
  if (T == 0)
    is_last = atomicAdd(out, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last)
    out[129 + T] = out[1 + T] + out[65 + T];
  if (is_last && T == 0)
    out[0] = 0;
}

__global__ void last_block_without_fence(int *out) {
  if (T == 0) {
    out[1 + blockIdx.x] = 1; // expect data-race
    if (atomicAdd(out, 1) == 1)
      out[3] = out[1] + out[2]; // expect data-race
  }
}

__global__ void last_block_with_block_fence(int *out) {
  if (T == 0) {
    out[1 + blockIdx.x] = 1; // expect data-race
    __threadfence_block();
    if (atomicAdd(out, 1) == 1)
      out[3] = out[1] + out[2]; // expect data-race
  }
}

__global__ void spin_lock(int *out) {
  while (atomicCAS(out, 0, 1) != 0) {
  }
  __threadfence();
  __nanosleep(10);
  out[1] += 1;
  __threadfence();
  atomicExch(out, 0);
}

__global__ void waits_for_a_later_block(int *out) {
  volatile int *flag = out;
  if (G == 64) {
    out[1] = 5;
    __threadfence();
    *flag = 1;
  }
  if (G == 0) {
    while (*flag == 0) {
    }
    out[2] = out[1];
  }
}

__global__ void named_barriers(int *out) {
  __shared__ int s[32];
  if (T >= 32) {
    s[T - 32] = T;
    asm volatile("bar.arrive 1, 64;");
  } else {
    asm volatile("bar.sync 1, 64;");
    out[G] = s[31 - T];
  }
}

__global__ void arriving_is_not_waiting(int *out) {
  __shared__ int s[32];
  if (T < 32) {
    s[T] = T; // expect data-race
    asm volatile("bar.sync 1, 64;");
  } else {
    asm volatile("bar.arrive 1, 64;");
    out[G] = s[T - 32]; // expect data-race
  }
}

__global__ void tile_of_two_warps(int *out) {
  __shared__ int s[64];
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  s[T] = T;
  tile.sync();
  out[G] = s[63 - T] + tile.shfl(T, 40);
}

__global__ void past_the_end(int *out) {
  out[2 * G + 2] = 1; // expect out-of-bounds
}

__global__ void one_byte_before(int *out) {
  if (G == 0)
    out[0] = reinterpret_cast<char *>(out)[-1]; // expect out-of-bounds
}

__global__ void into_the_next_shared_array(int *out) {
  __shared__ int first[64], second[64];
  first[T] = second[T] = T;
  __syncthreads();
  out[G] = first[T + 1] + second[T]; // expect out-of-bounds
}

__global__ void past_a_local_array(int *out) {
  char name[5] = {}, other[8] = {};
  name[T % 6] = 1; // expect out-of-bounds
  out[G] = name[0] + other[T % 8];
}

__global__ void null_pointer(int *out) {
  int *nothing = T ? out : nullptr;
  nothing[G] = 1; // expect out-of-bounds
}

__global__ void freed_on_the_device(int *out) {
  int *own = static_cast<int *>(malloc(8));
  free(own);
  own[0] = 1; // expect use-after-free
}

__global__ void misaligned_vector(int *out) {
  if (G == 0)
    *(int4 *)(out + 8) = *(int4 *)(out + 1); // expect misaligned-access
}

__global__ void unset_shared(int *out) {
  __shared__ int s[64];
  out[G] = s[T] + 1; // expect uninitialized-read
}

__global__ void unset_accumulator(int *out) {
  float total;
  for (int i = 0; i < T; ++i)
    total += i;
  out[G] = total; // expect uninitialized-read
}

__global__ void unset_local_decides(int *out) {
  int flags[4];
  flags[0] = 1;
  if (flags[T % 4]) // expect uninitialized-read
    out[G] = 1;
}

struct Padded {
  char tag;
  int value;
};

__global__ void undefined_is_only_copied(int *out) {
  __shared__ int s[64];
  int copy = s[T];
  s[T] = copy * 2;
  Padded padded;
  padded.tag = 1;
  padded.value = T > 64 ? copy : 2;
  reinterpret_cast<Padded *>(out)[G] = padded;
}

__global__ void copy_not_waited_for(int *out) {
  __shared__ int s[64];
  const unsigned target = __cvta_generic_to_shared(s + T);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(out + G));
  asm volatile("cp.async.commit_group; cp.async.wait_group 1;");
  out[128 + G] = s[T]; // expect uninitialized-read
}

__global__ void barrier_in_a_branch(int *out) {
  if (T < 32)
    __syncthreads(); // expect barrier-divergence
  out[G] = 1;
}

__global__ void return_before_a_barrier(int *out) {
  if (T >= 40)
    return;
  __syncthreads(); // expect barrier-divergence
}

__global__ void barriers_that_never_meet(int *out) {
  if (T < 32)
    asm volatile("bar.sync 1, 64;"); // expect barrier-divergence
  else
    asm volatile("bar.sync 2, 64;");
}

__global__ void caller_not_in_mask(int *out) {
  out[G] = __shfl_sync(0xffffu, T, 0); // expect warp-mask
}

__global__ void mask_names_absent_lanes(int *out) {
  int value = 0;
  if (T % 32 < 16)
    value = __shfl_xor_sync(~0u, T, 1); // expect warp-mask
  out[G] = value;
}

__global__ void shuffle_from_an_exited_lane(int *out) {
  if (T % 32 >= 20)
    return;
  out[G] = __shfl_down_sync(~0u, T, 8); // expect warp-mask
}

__global__ void exited_lanes_need_not_vote(int *out) {
  if (T % 32 >= 20)
    return;
  out[G] = __ballot_sync(~0u, T & 1);
}

__global__ void waits_for_ever(int *out) {
  while (atomicAdd(out, 0) == 0) { // expect hang
  }
}

__device__ int depth(int n) {
  return n ? depth(n + 1) + 1 : 0; // expect out-of-bounds
}

__global__ void endless_recursion(int *out) { out[G] = depth(1); }

__global__ void failed_assertion(int *out) {
  assert(G < 100); // expect assertion
}

__global__ void vector_from_a_call(int *out) {
  if (G == 0)
    *(int4 *)(out + 2) = make_int4(1, 2, 3, 4); // expect misaligned-access
}

static __device__ int sum_of(int4 v) { return v.x + v.w; }

__global__ void vector_to_a_call(int *out) {
  out[128 + G] = sum_of(*(int4 *)(out + 1)); // expect misaligned-access
}

struct Four {
  int x, y, z, w;
};

static __device__ Four four() { return {1, 2, 3, 4}; }

__global__ void structs_that_are_no_vectors(int *out) {
  if (G == 0) {
    *(Four *)(out + 1) = four();
    out[0] = sum_of({out[1], out[2], out[3], out[4]});
  }
}

__global__ void vector_with_an_unset_element(int *out) {
  __shared__ int4 s[64];
  s[T].x = s[T].y = s[T].z = 1;
  if (G < 64)
    ((int4 *)out)[T] = s[T]; // expect uninitialized-read
}

__global__ void unset_through_a_librarys_branch(int *out) {
  __shared__ __half s[64];
  out[G] = __hgt(s[T], __half(0.f)); // expect uninitialized-read
}

__global__ void unset_is_printed(int *out) {
  __shared__ int s[64];
  std::printf("%c", 'a' + s[T] % 2); // expect uninitialized-read
}

__global__ void freed_between_two_turns(int *out) {
  int *own = static_cast<int *>(malloc(8));
  for (int turn = 0; turn < 2; ++turn) {
    own[0] = 1; // expect use-after-free
    if (turn == 0)
      free(own);
  }
}

__global__ void atomic_that_a_library_emulates(int *out) {
  atomicAdd((__nv_bfloat162 *)out, __float2bfloat162_rn(1));
}

__global__ void warps_at_two_barriers(int *out) {
  if (T < 32) {
    __syncthreads();
  } else {
    out[G] = 1;
    __syncthreads(); // expect barrier-divergence
  }
}

using Sums = nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, int>;

__global__ void matrix_with_an_odd_stride(int *out) {
  Sums sums;
  load_matrix_sync(sums, out, 15, nvcuda::wmma::mem_row_major); // expect misaligned-access
}

__global__ void matrix_by_half_a_warp(int *out) {
  Sums sums;
  if (T < 16)
    load_matrix_sync(sums, out, 16, nvcuda::wmma::mem_row_major); // expect warp-mask
}

__global__ void fence_speaks_for_its_own_lane(int *out) {
  out[1 + G] = 1; // expect data-race
  __threadfence();
  if (T == 31 && atomicAdd(out, 1) == 1)
    out[200] = out[1]; // expect data-race
}

__global__ void write_between_fence_and_barrier(int *out) {
  __threadfence();
  out[1 + G] = 1; // expect data-race
  __syncthreads();
  if (T == 0 && atomicAdd(out, 1) == 1)
    out[200] = out[6]; // expect data-race
}

struct Sparse {
  char tag;
  double value;
  int count;
};

__global__ void a_whole_word_of_padding(int *out) {
  Sparse sparse;
  sparse.tag = sparse.value = sparse.count = T;
  if (G < 8)
    ((Sparse *)out)[T] = sparse;
}

__global__ void a_field_that_was_never_set(int *out) {
  Four four;
  four.x = four.y = four.w = T;
  if (G < 8)
    ((Four *)out)[T] = four; // expect uninitialized-read
}

__global__ void half_of_a_pair_is_unset(int *out) {
  __half2 pair;
  pair.x = 1.0f;
  out[G] = __low2float(__hadd2(pair, pair));
}

__global__ void half_of_a_pair_is_stored(int *out) {
  __shared__ __half2 pairs[64];
  pairs[T].x = 1.0f;
  ((__half2 *)out)[G] = __hadd2(pairs[T], pairs[T]); // expect uninitialized-read
}

__global__ void buffer_reused_after_one_phase(int *out) {
  __shared__ int s[64];
  __shared__ uint64_t barrier;
  if (T == 0)
    __mbarrier_init(&barrier, 64);
  __syncthreads();
  for (int round = 0; round < 3; ++round) {
    s[T] = round + T; // expect data-race
    const auto token = __mbarrier_arrive(&barrier);
    while (!__mbarrier_test_wait(&barrier, token)) {
    }
    out[G] += s[63 - T]; // expect data-race
  }
}

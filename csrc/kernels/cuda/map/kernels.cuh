// The two kernels of the map engine. In both, a thread stores `Unroll` vectors of V results, which
// lie a block's width apart. They differ in how they read.
#pragma once

#include <cuda/std/tuple>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/map/inputs.cuh"
#include "kernels/cuda/tuning.h"

namespace trt_ops::gpu {

using tuning::kMapThreads;

// out = formula(x, sides...), for `count` elements.
template <class F, class OutView, class XView, class SideInputs>
struct MapParams {
  using Out = typename F::Result;

  F formula;
  Index count;
  Index lookahead;  // how many elements ahead a thread prefetches, if at all
  OutView out;
  XView x;
  SideInputs sides;  // a tuple

  // Brings the input of a later block into L2, which keeps DRAM busy without holding registers.
  __device__ void prefetch(Index index) const {
    if (lookahead > 0 && index < count) prefetch_to_l2(x.address(index));
  }

  // The results from `first` on. Nothing is unpacked until the loads of every input have started.
  template <int V, class FetchedX>
  __device__ Pack<Out, V> vector_results(const FetchedX& xs, Index first) const {
    const auto unpack = [&](const auto&... fetched) { return compute<V>(fetched.unpack()...); };
    return cuda::std::apply(
        [&](const auto&... side) { return unpack(xs, side.template fetch<V>(first)...); }, sides);
  }

  template <int N>
  __device__ Pack<Out, N> element_results(const Index (&index)[N]) const {
    const auto xs = x.read_each(index);
    return cuda::std::apply(
        [&](const auto&... side) { return compute<N>(xs, side.read_each(index)...); }, sides);
  }

 private:
  template <int N, class... In>
  __device__ Pack<Out, N> compute(const Pack<In, N>&... in) const {
    Pack<Out, N> result;
#pragma unroll
    for (int n = 0; n < N; ++n) result.value[n] = formula(in.value[n]...);
    return result;
  }
};

// The elements after the last whole vector get a block of their own.
template <int V, class Params>
__device__ void map_tail(const Params& p) {
  if constexpr (V > 1) {
    const Index index = p.count / V * V + threadIdx.x;
    await_previous_kernel();
    if (index < p.count) store(p.out.address(index), p.template element_results<1>({index}));
  }
}

// Reads vectors of up to 16 bytes. The loads of x, which come from DRAM, start before those of the
// side inputs, which mostly come from cache.
template <int V, int Unroll, class Params>
__global__ void __launch_bounds__(kMapThreads) map_vectors(const __grid_constant__ Params p) {
  // In place, x is usually fresh from the previous kernel, and its end is still in L2.
  const bool backward = static_cast<void*>(p.out.data) == p.x.data;
  const Index block = backward ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const Index end = p.count / V, begin = block * Unroll * kMapThreads;
  const Index mine = begin + threadIdx.x;
  if (begin >= end) return map_tail<V>(p);
  if (mine >= end) return;

  bool wanted[Unroll];
  Index first[Unroll];
#pragma unroll
  for (int u = 0; u < Unroll; ++u) {
    wanted[u] = mine + u * kMapThreads < end;
    // Past the end a thread rereads its first vector: behind a branch, a load may be issued late.
    first[u] = mine * V;
    if (wanted[u]) first[u] += u * kMapThreads * V;
  }

  await_previous_kernel();
  decltype(p.x.template fetch<V>(0)) xs[Unroll];
#pragma unroll
  for (int u = 0; u < Unroll; ++u) xs[u] = p.x.template fetch<V>(first[u]);
  // Two threads share a sector.
  if (mine % 2 == 0) p.prefetch(backward ? first[0] - p.lookahead : first[0] + p.lookahead);
#pragma unroll
  for (int u = 0; u < Unroll; ++u) {
    if (wanted[u]) store(p.out.address(first[u]), p.template vector_results<V>(xs[u], first[u]));
  }
}

// Reads single elements. V is small, so that a warp's loads stay within a few cache lines.
template <int V, int Unroll, class Params>
__global__ void __launch_bounds__(kMapThreads) map_elements(const __grid_constant__ Params p) {
  const Index end = p.count / V, begin = blockIdx.x * Unroll * kMapThreads;
  const Index mine = begin + threadIdx.x;
  if (begin >= end) return map_tail<V>(p);
  await_previous_kernel();
  if (mine >= end) return;
  // A register holds one byte here, too little in flight to hide DRAM's latency.
  if constexpr (V == sizeof(uint32_t)) p.prefetch((begin + threadIdx.x * Unroll) * V + p.lookahead);

  Index first[Unroll], index[Unroll * V];
#pragma unroll
  for (int u = 0; u < Unroll; ++u) {
    // Past the end a thread rereads its first vector, which costs less than a branch.
    const Index vector = mine + u * kMapThreads;
    first[u] = (vector < end ? vector : mine) * V;
#pragma unroll
    for (int v = 0; v < V; ++v) index[u * V + v] = first[u] + v;
  }
  using Vectors = Pack<Pack<typename Params::Out, V>, Unroll>;
  const auto results = from_bits<Vectors>(p.element_results(index));
  typename decltype(p.out)::Offset offset[Unroll];
  p.out.indexer.locate(first, offset);
#pragma unroll
  for (int u = 0; u < Unroll; ++u) {
    if (mine + u * kMapThreads < end) store(p.out.data + offset[u], results.value[u]);
  }
}

}  // namespace trt_ops::gpu

// The kernels of the GPU's map engine.
#pragma once

#include <cuda/std/tuple>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/operand.cuh"
#include "kernels/cuda/tuning.h"

namespace trt_ops::gpu {

using tuning::kMapThreads;

// The parameters of one launch.
template <class F, class OutArray, class XArray, class... Operands>
struct Map {
  using Out = typename OutArray::Element;

  F formula;
  Index count;
  Index lookahead;  // how many elements ahead a thread prefetches, if at all

  OutArray out;
  XArray x;
  cuda::std::tuple<Operands...> others;

  // Brings the input of a later block into L2, which keeps DRAM busy without holding registers.
  __device__ void prefetch(Index index) const {
    if (lookahead > 0 && index < count) prefetch_to_l2(x.address(index));
  }

  // Nothing is unpacked before `read` has started the loads of every other operand.
  template <int N, class Xs, class Reader>
  __device__ Pack<Out, N> results(const Xs& xs, Reader read) const {
    const auto unpack = [&](const auto&... loaded) { return compute<N>(loaded.get()...); };
    return cuda::std::apply([&](const auto&... other) { return unpack(xs, read(other)...); },
                            others);
  }

  template <int N>
  __device__ Pack<Out, N> results_at(const Index (&index)[N]) const {
    const auto xs = x.read_each(index);
    return cuda::std::apply(
        [&](const auto&... other) { return compute<N>(xs, other.read_each(index)...); }, others);
  }

  // The elements after the last whole vector get a block of their own.
  template <int V>
  __device__ void store_tail() const {
    if constexpr (V > 1) {
      const Index index = count / V * V + threadIdx.x;
      await_previous_kernel();
      if (index < count) store(out.address(index), results_at<1>({index}));
    }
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

// A thread moves a vector of 16 bytes for each of `Steps`, which count from 0. It starts its loads
// of x, which come from DRAM, before it reads the other operands, which mostly come from cache.
template <class Vector, int V, class Map, int... Steps>
__global__ void __launch_bounds__(kMapThreads) map_wide(const __grid_constant__ Map map) {
  // In place, x is usually fresh from the previous kernel, and its end is still in L2.
  const bool backward = static_cast<void*>(map.out.data) == map.x.data;
  const Index block = backward ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const Index end = map.count / V, begin = block * Index{sizeof...(Steps)} * kMapThreads;
  const Index mine = begin + threadIdx.x;
  if (begin >= end) return map.template store_tail<V>();
  if (mine >= end) return;
  // Past the end a thread rereads its first vector: behind a branch, a load may be issued late.
  const bool wanted[] = {mine + Steps * kMapThreads < end...};
  const Index first[] = {(wanted[Steps] ? mine + Steps * kMapThreads : mine) * V...};
  await_previous_kernel();
  const Vector xs[] = {Vector(map.x, first[Steps])...};
  // Two threads share a sector.
  if (mine % 2 == 0) map.prefetch(backward ? first[0] - map.lookahead : first[0] + map.lookahead);
#pragma unroll
  for (int step = 0; step < sizeof...(Steps); ++step) {
    const auto read = [&](const auto& other) { return other.template read<V>(first[step]); };
    if (wanted[step]) store(map.out.address(first[step]), map.template results<V>(xs[step], read));
  }
}

// A thread reads Unroll x V single elements of each operand and stores them V at a time. V is kept
// small so that a warp's loads stay within a few cache lines.
template <int V, int Unroll, class Map>
__global__ void __launch_bounds__(kMapThreads) map_narrow(const __grid_constant__ Map map) {
  const Index end = map.count / V, begin = blockIdx.x * Unroll * kMapThreads;
  const Index mine = begin + threadIdx.x;
  if (begin >= end) return map.template store_tail<V>();
  await_previous_kernel();
  if (mine >= end) return;
  // A register holds one byte here, too little in flight to hide DRAM's latency.
  if constexpr (V == sizeof(uint32_t))
    map.prefetch((begin + threadIdx.x * Unroll) * V + map.lookahead);
  Index first[Unroll], index[Unroll * V];
#pragma unroll
  for (int u = 0; u < Unroll; ++u) {
    // Past the end a thread rereads its first vector, which costs less than a branch.
    const Index vector = mine + u * kMapThreads;
    first[u] = (vector < end ? vector : mine) * V;
#pragma unroll
    for (int v = 0; v < V; ++v) index[u * V + v] = first[u] + v;
  }
  const auto results = from_bits<Pack<Pack<typename Map::Out, V>, Unroll>>(map.results_at(index));
  typename decltype(map.out)::Offset offset[Unroll];
  map.out.indexer.locate(first, offset);
#pragma unroll
  for (int u = 0; u < Unroll; ++u) {
    if (mine + u * kMapThreads < end) store(map.out.data + offset[u], results.value[u]);
  }
}

}  // namespace trt_ops::gpu

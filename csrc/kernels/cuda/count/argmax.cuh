// Ways for a block to find the best class of each pixel in a tile. Each `find` fills `best`. With
// `kShares`, a thread also finds pixels other than every `kArgmaxThreads`-th from its own index.
#pragma once

#include <cuda_pipeline.h>

#include "kernels/cuda/count/warps.cuh"
#include "kernels/scores.h"

namespace trt_ops::gpu {

inline constexpr int kArgmaxThreads = 256, kMaxPixelsEach = 8;

// Adjacent pixels of one sample.
template <class T>
struct ScoreTile {
  const T* first;
  uint32_t pixels;
  int32_t classes;
  int64_t class_stride, pixel_stride;
};

template <class T>
struct Best {
  opmath_type<T> score = -INFINITY;
  int32_t index = 0;

  // In rising order of `own_index`.
  __device__ void consider(opmath_type<T> own_score, int32_t own_index) {
    if (beats(own_score, score)) score = own_score, index = own_index;
  }

  // In any order.
  __device__ void merge(const Best& other) {
    if (beats(other.score, score) || (!beats(score, other.score) && other.index < index))
      *this = other;
  }
};

// For planes of scores, or pixels of a few. A thread takes several pixels, which with `Vectors` are
// one aligned vector of each plane.
template <class T, bool Vectors>
struct ByPlanes {
  static constexpr bool kShares = Vectors;
  static constexpr int kScalarPixels = sizeof(T) > 4 ? 4 : kMaxPixelsEach;
  static constexpr int kPixels = Vectors ? kVectorBytes / sizeof(T) : kScalarPixels;
  static constexpr int kWidth = Vectors ? kPixels : 1, kBatch = Vectors ? 4 : 2;

  __device__ static void find(const ScoreTile<T>& tile, uint32_t, char*, int32_t* best) {
    if (threadIdx.x * kWidth >= tile.pixels) return;
    const auto pixel = [](int p) {
      return Vectors ? threadIdx.x * kWidth + p : threadIdx.x + p * kArgmaxThreads;
    };
    const uint32_t stride = Vectors ? 1 : tile.pixel_stride;
    Best<T> found[kPixels];
    for (int32_t first = 0; first < tile.classes; first += kBatch) {
      Pack<T, kWidth> packs[kBatch][kPixels / kWidth];
#pragma unroll
      for (int c = 0; c < kBatch; ++c) {
        if (first + c >= tile.classes) break;
        const T* const plane = tile.first + (first + c) * tile.class_stride;
#pragma unroll
        for (int p = 0; p < kPixels / kWidth; ++p)
          packs[c][p] = load<kWidth>(plane + min(pixel(p), tile.pixels - 1) * stride);
      }
#pragma unroll
      for (int c = 0; c < kBatch; ++c) {
        if (first + c >= tile.classes) break;
#pragma unroll
        for (int p = 0; p < kPixels; ++p)
          found[p].consider(packs[c][p / kWidth].value[p % kWidth], first + c);
      }
    }
#pragma unroll
    for (int p = 0; p < kPixels; ++p) best[pixel(p)] = found[p].index;
  }
};

// `lanes` threads share a pixel: a power of two up to a warp, or the whole block.
template <class T>
__device__ Best<T> merged(Best<T> found, uint32_t lanes) {
  for (uint32_t distance = 1; distance < min(lanes, kWarp); distance *= 2) {
    found.merge({__shfl_xor_sync(kAllLanes, found.score, distance),
                 __shfl_xor_sync(kAllLanes, found.index, distance)});
  }
  if (lanes <= kWarp) return found;
  __shared__ Pack<char, sizeof(Best<T>)> of_warps[kArgmaxThreads / kWarp];
  __syncthreads();
  if (lane_in_warp() == 0)
    of_warps[threadIdx.x / kWarp] = from_bits<Pack<char, sizeof(Best<T>)>>(found);
  __syncthreads();
  for (const auto& other : of_warps) found.merge(from_bits<Best<T>>(other));
  return found;
}

// `scores_of(pixel)` returns a function that loads `Width` scores from a given class on.
template <class T, int Width, int Batch, class ScoresOf>
__device__ void find_by_pixels(const ScoreTile<T>& tile, uint32_t lanes_log2, ScoresOf scores_of,
                               int32_t* best) {
  const uint32_t lanes = 1 << lanes_log2, lane = threadIdx.x & (lanes - 1);
  for (uint32_t first = 0; first < tile.pixels; first += kArgmaxThreads >> lanes_log2) {
    const uint32_t pixel = first + (threadIdx.x >> lanes_log2);
    const auto scores_at = scores_of(pixel);
    const uint32_t end = pixel < tile.pixels ? tile.classes : 0;
    Best<T> found;
    // Past the end it meets the last scores again, which cannot beat themselves.
    for (uint32_t next = lane * Width; next < end; next += Batch * lanes * Width) {
      const auto place = [&](int b) { return min(next + b * lanes * Width, end - Width); };
      Pack<T, Width> packs[Batch];
#pragma unroll
      for (int b = 0; b < Batch; ++b) packs[b] = scores_at(place(b));
#pragma unroll
      for (int i = 0; i < Batch * Width; ++i)
        found.consider(packs[i / Width].value[i % Width], place(i / Width) + i % Width);
    }
    found = merged(found, lanes);
    if (lane == 0 && pixel < tile.pixels) best[pixel] = found.index;
  }
}

// For dense channels_last scores, which are copied to `stage` in whole vectors wherever they start.
// With `Vectors`, each pixel's scores are whole vectors too.
template <class T, bool Vectors>
struct ByStagedPixels {
  static constexpr bool kShares = true;

  __device__ static void find(const ScoreTile<T>& tile, uint32_t lanes_log2, char* stage,
                              int32_t* best) {
    constexpr uint32_t kFull = kVectorBytes / sizeof(T), kWidth = Vectors ? kFull : 1;
    const uint32_t skew = reinterpret_cast<uintptr_t>(tile.first) % kVectorBytes / sizeof(T);
    const uint32_t count = tile.pixels * tile.classes, lead = min(-skew % kFull, count);
    const uint32_t tail = count - (count - lead) % kFull;
    T* const staged = reinterpret_cast<T*>(stage) + skew;
    for (uint32_t i = lead + threadIdx.x * kFull; i < tail; i += kArgmaxThreads * kFull)
      __pipeline_memcpy_async(staged + i, tile.first + i, kVectorBytes);
    __pipeline_commit();
    if (threadIdx.x < lead) staged[threadIdx.x] = tile.first[threadIdx.x];
    if (const uint32_t i = tail + threadIdx.x; i < count) staged[i] = tile.first[i];
    __pipeline_wait_prior(0);
    __syncthreads();
    const auto scores_of = [&](uint32_t pixel) {
      return [own = staged + pixel * tile.classes](uint32_t c) { return load<kWidth>(own + c); };
    };
    find_by_pixels<T, kWidth, Vectors ? 1 : 4>(tile, lanes_log2, scores_of, best);
  }
};

// For any strides.
template <class T>
struct ByPixels {
  static constexpr bool kShares = true;

  __device__ static void find(const ScoreTile<T>& tile, uint32_t lanes_log2, char*, int32_t* best) {
    const auto scores_of = [&](uint32_t pixel) {
      return [&, own = tile.first + pixel * tile.pixel_stride](uint32_t c) {
        return load<1>(own + c * tile.class_stride);
      };
    };
    find_by_pixels<T, 1, sizeof(T) < 4 ? 16 : 8>(tile, lanes_log2, scores_of, best);
  }
};

}  // namespace trt_ops::gpu

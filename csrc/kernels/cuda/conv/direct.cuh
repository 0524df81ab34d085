// 3 x 3 convolution with the output channels on a product's rows and the pixels on its columns.
// The filter goes through registers, so it is read as the layer stores it. See docs/convolution.md.
#pragma once

#include <cuda.h>

#include "kernels/cuda/conv/launchers.h"
#include "kernels/cuda/conv/ring.cuh"
#include "kernels/cuda/conv/warpgroups.cuh"
#include "kernels/cuda/conv/wgmma.cuh"
#include "kernels/cuda/pack.cuh"

namespace trt_ops::gpu::direct {

inline constexpr int kHaloSlots = 2, kFilterSlots = 4;
inline constexpr int kHaloBytes = (kMaxHaloPixels + 7) / 8 * kSwizzleBytes;
inline constexpr int kStageBytes = (kPixels + 8) * kRowBytes;
// A step's 16 x 9 weights for one output channel, padded so that eight rows use all the banks.
inline constexpr int kFilterRowValues = kStepChannels * 9 + 8;
inline constexpr int kFilterBytes = kChannels * kFilterRowValues * 2;

struct Parameters {
  CUtensorMap input, filter, out, residual;
  Epilogue epilogue;
  bool splits;  // the warpgroups share a tile and split its channels; otherwise they take turns
  int inputs, outputs, top_padding, left_padding;
  uint32_t halo_columns, group_bytes, halo_bytes, stage_bytes;
  FilterSpan whole_filter;
  TileWalk walk;
};

struct Shared {
  char halos[kHaloSlots][kHaloBytes];
  char stages[2][kStageBytes];  // a warpgroup's residual, and then its result
  char filters[kFilterSlots][kFilterBytes];
  RingBarriers halo_ring, filter_ring, stage_ring[2];
};

__device__ inline int first_channel(const Parameters& p, uint32_t warpgroup) {
  return (p.splits ? 2 * p.walk.channel_tile() + warpgroup : p.walk.channel_tile()) * kChannels;
}

__device__ inline void load_halos(const Parameters& p, Shared& shared) {
  RingCursor ring(shared.halo_ring, kHaloSlots);
  const auto start_of = [&](uint32_t tile, int channel) {
    const Pixel corner = p.walk.corner(tile);
    return Coordinates{channel, corner.x - p.left_padding, corner.y - p.top_padding, corner.sample};
  };
  for (uint32_t tile = 0, tiles = p.walk.own_tiles(); tile < tiles; ++tile) {
    for (int channel = 0; channel < p.inputs; channel += kChunkChannels, ring.advance(1)) {
      // With so few slots, a halo has too little time to come all the way from DRAM.
      if (tile >= kHaloSlots) prefetch_box(p.input, start_of(tile, channel));
      load_box(shared.halos[ring.slot()], p.input, start_of(tile, channel),
               ring.claim(p.halo_bytes));
    }
  }
}

// Warpgroups that take turns share one filter, which fits the slots and stays.
__device__ inline void load_filters(const Parameters& p, Shared& shared) {
  RingCursor ring(shared.filter_ring, kFilterSlots);
  for (uint32_t tile = 0, tiles = p.splits ? p.walk.own_tiles() : 1; tile < tiles; ++tile) {
    for (int channel = 0; channel < p.inputs; channel += kStepChannels) {
      for (uint32_t warpgroup = 0; warpgroup <= p.splits; ++warpgroup, ring.advance(1)) {
        load_box(shared.filters[ring.slot()], p.filter, {9 * channel, first_channel(p, warpgroup)},
                 ring.claim(kFilterBytes));
      }
    }
  }
}

template <class T>
class Warpgroup {
  using Sums = float[1][kPixels / 2];
  using Fragments = uint32_t[3][4];  // of a row of taps

 public:
  __device__ Warpgroup(const Parameters& p, Shared& shared, uint32_t index)
      : p_(p),
        shared_(shared),
        index_(index),
        address_(uniform(__cvta_generic_to_shared(&shared))),
        halos_(shared.halo_ring, kHaloSlots),
        filters_(shared.filter_ring, kFilterSlots),
        stage_(shared.stage_ring[index], 1) {}

  __device__ void run() {
    // A thread holds two channels, eight apart.
    const int channel = first_channel(p_, index_) + warp() * 16 + lane() / 4;
    const Coefficients<float> coefficients[] = {
        p_.epilogue.coefficients<float>(0, min(channel, p_.outputs - 1)),
        p_.epilogue.coefficients<float>(0, min(channel + 8, p_.outputs - 1))};
    filters_.advance(p_.splits ? index_ : 0);
    halos_.advance(p_.splits ? 0 : index_);
    const uint32_t tiles = uniform(p_.walk.own_tiles()), step = p_.splits ? 1 : 2;
    for (uint32_t tile = p_.splits ? 0 : index_; tile < tiles; tile += step) {
      const Pixel corner = p_.walk.corner(tile);
      const Coordinates place{first_channel(p_, index_), corner.x, corner.y, corner.sample};
      if (is_leader()) {
        cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<0>{});
        if (p_.epilogue.has_residual)
          load_box(stage(), p_.residual, place, stage_.expect(p_.stage_bytes));
      }
      Sums sums = {};
      wgmma::pin(sums);
      if (!p_.splits && tile > 0) await_turn(index_);
      multiply(sums, /*hands_over=*/!p_.splits && tile + 1 < tiles);
      finish(sums[0], coefficients);
      if (is_leader()) store_box(p_.out, place, stage());
    }
    if (is_leader()) cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<0>{});
  }

 private:
  __device__ static uint32_t lane() { return threadIdx.x % 32; }
  __device__ static uint32_t warp() { return threadIdx.x / 32 % 4; }
  __device__ static bool is_leader() { return threadIdx.x % kWarpgroup == 0; }
  __device__ char* stage() const { return shared_.stages[index_]; }

  // A fragment's register holds one tap of two adjacent input channels, which lie nine values
  // apart.
  template <int Row>
  __device__ static void load_fragments(const uint32_t* mine, Fragments& fragments) {
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const uint32_t* const pair = mine + r % 2 * 8 * (kFilterRowValues / 2) + r / 2 * 4 * 9;
#pragma unroll
      for (int column = 0; column < 3; ++column) {
        const int first = 3 * Row + column, second = first + 9;
        fragments[column][r] =
            __byte_perm(pair[first / 2], pair[second / 2], first % 2 ? 0x5432 : 0x7610);
      }
    }
  }

  // Three rows' fragments are in use at a time, so this row's were last read three groups ago.
  template <int Row>
  __device__ void multiply_row(Sums& sums, const uint32_t* filter, wgmma::Matrix pixels,
                               Fragments& fragments) const {
    wgmma::wait<2>();
    load_fragments<Row>(filter, fragments);
    wgmma::pin(fragments);
    wgmma::begin();
#pragma unroll
    for (int column = 0; column < 3; ++column) {
      wgmma::multiply<T>(sums[0], fragments[column],
                         pixels.moved((Row * p_.halo_columns + column) * (kRowBytes / 16)));
    }
    wgmma::commit();
  }

  __device__ void multiply(Sums& sums, bool hands_over) {
#pragma unroll 1
    for (int channels = p_.inputs; channels > 0; channels -= kChunkChannels) {
      halos_.await_filled();
      with_steps_for(channels, [&](auto steps) { multiply_chunk<steps>(sums, hands_over); });
      halos_.release(halos_.slot());
      halos_.advance(p_.splits ? 1 : 2);
    }
    wgmma::pin(sums);
  }

  // Ends with no product running: ptxas would serialise fragments in use across a loop's end.
  template <int Steps>
  __device__ void multiply_chunk(Sums& sums, bool hands_over) {
    const uint32_t mine = (warp() * 16 + lane() / 4) * (kFilterRowValues / 2) + lane() % 4 * 9;
    const auto halo = wgmma::Matrix::at(address_ + halos_.slot() * kHaloBytes, p_.group_bytes);
    Fragments fragments[3];
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      if (!p_.splits) filters_.return_to(step);
      filters_.await_filled();
      const uint32_t* const filter =
          reinterpret_cast<uint32_t*>(shared_.filters[filters_.slot()]) + mine;
      const wgmma::Matrix pixels = halo.moved(step * kStepChannels * sizeof(T) / 16);
      // A step early, so that the other warpgroup's products follow without a gap.
      if (hands_over && step == Steps - 1) pass_turn(index_);
      multiply_row<0>(sums, filter, pixels, fragments[0]);
      multiply_row<1>(sums, filter, pixels, fragments[1]);
      multiply_row<2>(sums, filter, pixels, fragments[2]);
      if (p_.splits) filters_.release(filters_.slot()), filters_.advance(2);
    }
    wgmma::wait<0>();
  }

  // The stage holds rows of 64 channels, swizzled. Each call moves two groups of eight pixels.
  __device__ void finish(float (&sums)[kPixels / 2], const Coefficients<float> (&coefficients)[2]) {
    const uint32_t row = lane() / 16 * 8 + lane() % 8, vector = warp() * 2 + lane() / 8 % 2;
    const uint32_t first =
        __cvta_generic_to_shared(stage()) + row * kRowBytes + (vector ^ row % 8) * kVectorBytes;
    constexpr int kMoves = kPixels / 16, kMoveBytes = 16 * kRowBytes;
    uint4 residuals[kMoves] = {};
    if (p_.epilogue.has_residual) {
      stage_.await_filled();
      stage_.advance(1);
#pragma unroll
      for (int move = 0; move < kMoves; ++move)
        residuals[move] = load_transposed(first + move * kMoveBytes);
    }
    p_.epilogue.apply<float>(
        sums, [&](int i) { return coefficients[i / 2 % 2]; },
        [&](int i) -> float { return from_bits<Pack<T, 8>>(residuals[i / 8]).value[i % 8]; });
    synchronise_warpgroup(index_);  // so that the leader has seen the last result leave the stage
#pragma unroll
    for (int move = 0; move < kMoves; ++move) {
      store_transposed(first + move * kMoveBytes, from_bits<uint4>(rounded<T, 8>(sums + move * 8)));
    }
    cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    synchronise_warpgroup(index_);
  }

  __device__ static uint4 load_transposed(uint32_t address) {
    uint4 bits;
    asm volatile("ldmatrix.sync.aligned.x4.trans.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
                 : "r"(address)
                 : "memory");
    return bits;
  }

  __device__ static void store_transposed(uint32_t address, uint4 bits) {
    asm volatile(
        "stmatrix.sync.aligned.x4.trans.m8n8.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
        "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
        : "memory");
  }

  const Parameters& p_;
  Shared& shared_;
  const uint32_t index_, address_;
  RingCursor halos_, filters_, stage_;
};

template <class T>
__global__ void __launch_bounds__(kBlockThreads, 1)
    convolve_3x3(const __grid_constant__ Parameters p) {
  Shared& shared = *reinterpret_cast<Shared*>(aligned_shared_memory());
  if (threadIdx.x < kFilterSlots) {
    shared.halo_ring.initialise(threadIdx.x, (p.splits ? 2 : 1) * kWarpgroup / 32);
    shared.filter_ring.initialise(threadIdx.x, kWarpgroup / 32);
    for (RingBarriers& ring : shared.stage_ring) ring.initialise(threadIdx.x, 1);
  }
  p.whole_filter.prefetch();
  take_roles([&] { load_halos(p, shared); }, [&] { load_filters(p, shared); },
             [&](uint32_t index) { Warpgroup<T>(p, shared, index).run(); });
}

}  // namespace trt_ops::gpu::direct

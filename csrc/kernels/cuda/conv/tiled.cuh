// Convolution on Hopper's tensor cores, with the epilogue applied to the sums in registers.
// docs/convolution.md explains the design and its terms.
#pragma once

#include <cuda.h>

#include "kernels/cuda/conv/launchers.h"
#include "kernels/cuda/conv/ring.cuh"
#include "kernels/cuda/conv/slabs.cuh"
#include "kernels/cuda/conv/warpgroups.cuh"
#include "kernels/cuda/conv/wgmma.cuh"

namespace trt_ops::gpu {

inline constexpr int kGroupChannels = 32;  // that four neighbouring threads finish together

struct TiledConv {
  CUtensorMap input;
  ConvShape shape;
  SlabPacker packer;
  Image out, residual;
  Epilogue epilogue;
  const char* streamed_slabs;  // null if each block packs its own and keeps them
  Slots slots;
  uint32_t slab_count, last_slab;  // the last that a tile uses
  uint32_t halo_bytes, halo_slot_bytes, halo_columns;
  FilterSpan filter;
  TileWalk walk;
  Pixel block_corner[kMaxBlocks];
  uint32_t block_in_halo[kMaxBlocks];  // in units of 16 bytes
  // Of a thread's two pixels in each block, from its first.
  int64_t out_offset[2 * kMaxBlocks], residual_offset[2 * kMaxBlocks];
};

// What every role in a block of threads knows.
template <int Channels>
struct Workshop {
  static constexpr uint32_t kSlabBytes = Channels * kRowBytes;

  struct Bookkeeping {
    alignas(16) float offset[Channels], gain[Channels], shift[Channels], slope[Channels];
    RingBarriers halos, slabs;
  };
  static_assert(sizeof(Bookkeeping) <= kBookkeepingBytes);

  const TiledConv& p;
  const bool streams;
  const uint32_t channel_tile;
  uint32_t tiles;  // of this block
  char *slabs, *halos;
  Bookkeeping* books;

  __device__ explicit Workshop(const TiledConv& p)
      : p(p),
        streams(p.streamed_slabs != nullptr),
        channel_tile(uniform(p.walk.channel_tile())),
        tiles(uniform(p.walk.own_tiles())) {
    // Streamed slabs need both warpgroups, so an odd count gains a tile that lies past the end.
    if (streams) tiles += tiles % 2;
    slabs = aligned_shared_memory();
    halos = slabs + p.slots.slabs * kSlabBytes;
    books = reinterpret_cast<Bookkeeping*>(halos + p.slots.halos * p.halo_slot_bytes);
  }

  // Loader and warpgroups meet halos and taps in these two orders.
  template <class Visitor>
  __device__ void for_each_halo(Visitor visit) const {
#pragma unroll 1
    for (int chunk = 0; chunk * kChunkChannels < p.shape.inputs; ++chunk) {
#pragma unroll 1
      for (int y = 0; y < phases(p.shape.y); ++y) {
#pragma unroll 1
        for (int x = 0; x < phases(p.shape.x); ++x) visit(chunk, y, x);
      }
    }
  }

  // Calls `visit(slab, pixels)`, with the tap's distance from the start of the halo.
  template <class Visitor>
  __device__ void for_each_tap(int chunk, int phase_y, int phase_x, Visitor visit) const {
    const Axis &y = p.shape.y, &x = p.shape.x;
    uint32_t row_slab = (chunk * y.taps + phase_y) * x.taps, row_pixels = 0;
    int ky = phase_y;
#pragma unroll 1
    do {
      uint32_t kx = phase_x, pixels = row_pixels;
#pragma unroll 1
      do {
        visit(row_slab + kx, pixels);
        pixels += x.dilation;
      } while ((kx += x.stride) < x.taps);
      row_slab += y.stride * x.taps;
      row_pixels += y.dilation * p.halo_columns;
    } while ((ky += y.stride) < y.taps);
  }
};

template <int Channels>
__device__ void load_halos(const Workshop<Channels>& shop) {
  const TiledConv& p = shop.p;
  RingCursor ring(shop.books->halos, p.slots.halos);
  const uint32_t together = shop.streams ? 2 : 1;
  for (uint32_t first = 0; first < shop.tiles; first += together) {
    shop.for_each_halo([&](int chunk, int phase_y, int phase_x) {
      for (uint32_t tile = first; tile < first + together; ++tile, ring.advance(1)) {
        const Pixel corner = p.walk.corner(tile);
        const Coordinates start{
            chunk * kChunkChannels, corner.x * p.shape.x.stride - p.shape.x.padding + phase_x,
            corner.y * p.shape.y.stride - p.shape.y.padding + phase_y, corner.sample};
        load_box(shop.halos + ring.slot() * p.halo_slot_bytes, p.input, start,
                 ring.claim(p.halo_bytes));
      }
    });
  }
}

template <int Channels>
__device__ void load_slabs(const Workshop<Channels>& shop) {
  constexpr uint32_t kBytes = Workshop<Channels>::kSlabBytes;
  const TiledConv& p = shop.p;
  const char* const slabs = p.streamed_slabs + uint64_t{shop.channel_tile} * p.slab_count * kBytes;
  RingCursor ring(shop.books->slabs, p.slots.slabs);
  for (uint32_t tile = 0; tile < shop.tiles; tile += 2) {
    shop.for_each_halo([&](int chunk, int phase_y, int phase_x) {
      shop.for_each_tap(chunk, phase_y, phase_x, [&](uint32_t slab, uint32_t) {
        cuda::ptx::cp_async_bulk(cuda::ptx::space_cluster, cuda::ptx::space_global,
                                 shop.slabs + ring.slot() * kBytes, slabs + slab * kBytes, kBytes,
                                 ring.claim(kBytes));
        ring.advance(1);
      });
    });
  }
}

// One of the two warpgroups that compute. Each takes every other tile.
template <class T, int Channels, int Blocks>
class Warpgroup {
  using Sums = float[Blocks][Channels / 2];
  static constexpr int kPixels = 2 * Blocks;  // of a thread
  static constexpr int kVectors = kPixels * Channels / kGroupChannels;
  static constexpr uint32_t kNoSlot = ~0u;

 public:
  __device__ Warpgroup(const Workshop<Channels>& shop, uint32_t index)
      : shop_(shop),
        p_(shop.p),
        index_(index),
        slabs_address_(uniform(__cvta_generic_to_shared(shop.slabs))),
        halos_address_(slabs_address_ + (shop.halos - shop.slabs)),
        halos_(shop.books->halos, p_.slots.halos),
        slabs_(shop.books->slabs, p_.slots.slabs) {}

  __device__ void run() {
    if (p_.epilogue.has_residual) prefetch_residual(index_);
    prepare();
    const uint32_t halos_per_tile = (p_.shape.inputs + kChunkChannels - 1) / kChunkChannels *
                                    phases(p_.shape.y) * phases(p_.shape.x);
    halos_.advance(shop_.streams ? index_ : index_ * halos_per_tile);
    for (uint32_t tile = index_; tile < shop_.tiles; tile += 2) {
      Sums sums = {};
      wgmma::pin(sums);
      if (!shop_.streams && tile > 0) await_turn(index_);
      handover_slab_ = tile + 1 < shop_.tiles ? p_.last_slab : kNoSlot;
      start_products(sums);
      wgmma::wait<0>();
      wgmma::pin(sums);
      release_slots();
      finish(sums, tile);
      if (!shop_.streams) halos_.advance(halos_per_tile);
    }
  }

 private:
  __device__ int first_channel() const {
    return shop_.channel_tile * Channels + threadIdx.x % 4 * kVectorChannels;
  }

  __device__ void prepare() const {
    if (const int c = threadIdx.x; c < Channels) {
      const int channel = min(shop_.channel_tile * Channels + c, p_.shape.outputs - 1);
      const auto all = p_.epilogue.template coefficients<float>(0, channel);
      auto& books = *shop_.books;
      books.offset[c] = all.offset, books.gain[c] = all.gain;
      books.shift[c] = all.shift, books.slope[c] = all.slope;
    }
    if (!shop_.streams) {
      p_.packer.template pack<6>(shop_.channel_tile, threadIdx.x, kComputingThreads, shop_.slabs);
      cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    }
    synchronise_computing();
  }

  // Calls `visit(vector, address, inside)` for each of a thread's vectors of the result. A warp
  // holds two rows of each block, and each four of its threads one column.
  template <class Visitor>
  __device__ void for_each_vector(uint32_t tile, const Image& image,
                                  const int64_t (&pixel_offsets)[2 * kMaxBlocks],
                                  Visitor visit) const {
    const Pixel corner = p_.walk.corner(tile);
    const int y = corner.y + threadIdx.x / 32 % 4 * 2, x = corner.x + threadIdx.x % 32 / 4;
    T* const first =
        reinterpret_cast<T*>(image.data) + image.offset(corner.sample, 0, y, x) + first_channel();
    const int channels_left = p_.shape.outputs - first_channel();
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const Pixel& block = p_.block_corner[pixel / 2];
      const bool inside = (corner.sample + block.sample < p_.shape.samples) &
                          (y + block.y + pixel % 2 < p_.shape.y.out) &
                          (x + block.x < p_.shape.x.out);
      T* const address = first + pixel_offsets[pixel];
#pragma unroll
      for (int group = 0; group < Channels / kGroupChannels; ++group) {
        visit(group * kPixels + pixel, address + group * kGroupChannels,
              inside & (group * kGroupChannels < channels_left));
      }
    }
  }

  __device__ void prefetch_residual(uint32_t tile) const {
    for_each_vector(tile, p_.residual, p_.residual_offset,
                    [&](int vector, const T* address, bool inside) {
                      // One thread of four, for every other group, reaches each line.
                      if (vector / kPixels % 2 == 0 && inside & (threadIdx.x % 4 == 0))
                        prefetch_to_l2(address);
                    });
  }

  // Returns with the last products still running.
  __device__ void start_products(Sums& sums) {
    shop_.for_each_halo([&](int chunk, int phase_y, int phase_x) {
      const int channels = p_.shape.inputs - chunk * kChunkChannels;
      halos_.await_filled();
      with_steps_for(channels,
                     [&](auto steps) { multiply_halo<steps>(sums, chunk, phase_y, phase_x); });
      held_halo_ = halos_.slot();
      halos_.advance(shop_.streams ? 2 : 1);
    });
  }

  template <int Steps>
  __device__ void multiply_halo(Sums& sums, int chunk, int phase_y, int phase_x) {
    constexpr uint32_t kUnit = 16, kStepUnits = kStepChannels * sizeof(T) / kUnit;
    const auto halo = wgmma::Matrix::at(halos_address_ + halos_.slot() * p_.halo_slot_bytes,
                                        p_.halo_columns * kRowBytes);
    const auto slabs = wgmma::Matrix::at(slabs_address_, 8 * kRowBytes);
    const auto multiply = [&](uint32_t slab, uint32_t pixels) {
      const wgmma::Matrix a = halo.moved(pixels * (kRowBytes / kUnit));
      const wgmma::Matrix b = slabs.moved(slab * (Workshop<Channels>::kSlabBytes / kUnit));
      wgmma::begin();
#pragma unroll
      for (int i = 0; i < Steps * Blocks; ++i) {
        const uint32_t block = i % Blocks, along = i / Blocks * kStepUnits;
        wgmma::multiply<T>(sums[block], a.moved(p_.block_in_halo[block] + along), b.moved(along));
      }
      wgmma::commit();
    };
    // Once the previous tap's products have ended, its slots can be refilled.
    const auto release_previous = [&] {
      wgmma::wait<1>();
      release_slots();
    };
    if (shop_.streams) {
      shop_.for_each_tap(chunk, phase_y, phase_x, [&](uint32_t, uint32_t pixels) {
        slabs_.await_filled();
        multiply(slabs_.slot(), pixels);
        release_previous();
        held_slab_ = slabs_.slot();
        slabs_.advance(1);
      });
    } else {
      shop_.for_each_tap(chunk, phase_y, phase_x, [&](uint32_t slab, uint32_t pixels) {
        // A tap early, so that the other warpgroup's products follow without a gap.
        if (slab == handover_slab_) pass_turn(index_);
        multiply(slab, pixels);
        if (pixels == 0) release_previous();
      });
    }
  }

  __device__ void release_slots() {
    if (held_halo_ != kNoSlot) halos_.release(held_halo_);
    if (held_slab_ != kNoSlot) slabs_.release(held_slab_);
    held_halo_ = held_slab_ = kNoSlot;
  }

  // All of a thread's values at once: with one warp to a scheduler, each branch takes as long as
  // dozens of additions.
  __device__ void finish(const Sums& sums, uint32_t tile) const {
    uint4 residuals[kVectors];
    if (p_.epilogue.has_residual) {
      for_each_vector(tile, p_.residual, p_.residual_offset,
                      [&](int vector, const T* address, bool inside) {
                        residuals[vector] = load_vector_if(inside, address);
                      });
      prefetch_residual(tile + 2);  // few input channels would leave no time to reach DRAM
    }
    float values[kVectors * kVectorChannels];
#pragma unroll
    for (int i = 0; i < kVectors * kVectorChannels; ++i) {
      const int c = i % kVectorChannels, pixel = i / kVectorChannels % kPixels,
                group = i / kVectorChannels / kPixels;
      values[i] = sums[pixel / 2][group * 16 + c / 2 * 4 + pixel % 2 * 2 + c % 2];
    }
    const auto& books = *shop_.books;
    const auto coefficients = [&](int i) {
      const int vector = i / kVectorChannels / kPixels * 4 + threadIdx.x % 4;
      const auto read = [&](const float* table) {
        return reinterpret_cast<const Pack<float, kVectorChannels>*>(table)[vector]
            .value[i % kVectorChannels];
      };
      return Coefficients<float>{read(books.offset), read(books.gain), read(books.shift),
                                 read(books.slope)};
    };
    p_.epilogue.template apply<float>(values, coefficients, [&](int i) {
      return channel_of<T>(residuals[i / kVectorChannels], i % kVectorChannels);
    });
    for_each_vector(tile, p_.out, p_.out_offset, [&](int vector, T* address, bool inside) {
      store_vector_if(
          inside, address,
          from_bits<uint4>(rounded<T, kVectorChannels>(values + vector * kVectorChannels)));
    });
  }

  const Workshop<Channels>& shop_;
  const TiledConv& p_;
  const uint32_t index_;
  const uint32_t slabs_address_, halos_address_;
  RingCursor halos_, slabs_;
  uint32_t held_halo_ = kNoSlot, held_slab_ = kNoSlot, handover_slab_;
};

template <class T, int Channels, int Blocks>
__global__ void __launch_bounds__(kBlockThreads, 1)
    convolve_tiles(const __grid_constant__ TiledConv p) {
  const Workshop<Channels> shop(p);
  if (threadIdx.x < kMaxSlots) {
    shop.books->halos.initialise(threadIdx.x, kWarpgroup / 32);
    shop.books->slabs.initialise(threadIdx.x, kComputingThreads / 32);
  }
  p.filter.prefetch();
  take_roles([&] { load_halos(shop); },
             [&] {
               if (shop.streams) load_slabs(shop);
             },
             [&](uint32_t index) { Warpgroup<T, Channels, Blocks>(shop, index).run(); });
}

template <class T, size_t... I>
void start_tiles(const TiledConv& p, const ConvPlan& plan, std::index_sequence<I...>) {
  const Device& device = current_device();
  const Launch shape{p.walk.blocks(), kBlockThreads, static_cast<size_t>(device.shared_bytes)};
  const auto start_if_planned = [&](auto index) {
    constexpr TileSize kSize = kTileSizes[decltype(index)::value];
    if (plan.channels != kSize.channels || plan.blocks != kSize.blocks) return;
    launch<convolve_tiles<T, kSize.channels, kSize.blocks>>(device, shape, p);
  };
  (start_if_planned(std::integral_constant<size_t, I>{}), ...);
}

// Each dtype has a file of its own, so that they compile side by side.
using EveryTileSize = std::make_index_sequence<std::size(kTileSizes)>;
extern template void start_tiles<c10::Half>(const TiledConv&, const ConvPlan&, EveryTileSize);
extern template void start_tiles<c10::BFloat16>(const TiledConv&, const ConvPlan&, EveryTileSize);

}  // namespace trt_ops::gpu

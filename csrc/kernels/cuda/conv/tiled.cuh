// Convolution on Hopper's tensor cores, with the epilogue applied to the sums in registers.
// docs/convolution.md explains the design and its terms.
#pragma once

#include <cuda.h>

#include "kernels/cuda/conv/launchers.h"
#include "kernels/cuda/conv/ring.cuh"
#include "kernels/cuda/conv/slabs.cuh"
#include "kernels/cuda/conv/wgmma.cuh"
#include "kernels/cuda/launch.cuh"

namespace trt_ops::gpu {

inline constexpr int kWarpgroup = 128, kComputingThreads = 2 * kWarpgroup;
inline constexpr int kTiledThreads = kComputingThreads + kWarpgroup;
inline constexpr int kGroupChannels = 32;  // that four neighbouring threads finish together

struct Pixel {
  int32_t sample, y, x;
};

struct TiledConv {
  CUtensorMap input;
  ConvShape shape;
  SlabPacker packer;
  PixelAccess out, residual;
  Epilogue epilogue;
  const char* streamed_slabs;  // null if each block packs its own and keeps them
  Slots slots;
  uint32_t slab_count, last_slab;  // the last that a tile uses
  uint32_t halo_bytes, halo_slot_bytes, halo_columns;
  uint32_t channel_tiles, team, tiles, tiles_down, tiles_across;
  Divider<uint32_t> by_tiles_down, by_tiles_across;
  bool backward;
  Pixel tile_size, block_corner[kMaxBlocks];
  uint32_t block_in_halo[kMaxBlocks];  // in units of 16 bytes
  // Of a thread's two pixels in each block, from its first.
  int64_t out_offset[2 * kMaxBlocks], residual_offset[2 * kMaxBlocks];
};

// What every role in a block of threads knows.
template <int Channels>
struct Workshop {
  static constexpr uint32_t kSlabBytes = Channels * kRowBytes;

  struct Bookkeeping {
    Coefficients<float> table[Channels];
    RingBarriers halos, slabs;
  };
  static_assert(sizeof(Bookkeeping) <= kBookkeepingBytes);

  const TiledConv& p;
  const bool streams;
  const uint32_t channel_tile, member;
  uint32_t tiles;  // of this block
  char *slabs, *halos;
  Bookkeeping* books;

  __device__ Workshop(const TiledConv& p, char* shared)
      : p(p),
        streams(p.streamed_slabs != nullptr),
        channel_tile(blockIdx.x % p.channel_tiles),
        member(blockIdx.x / p.channel_tiles) {
    tiles = (p.tiles - member + p.team - 1) / p.team;
    // Streamed slabs need both warpgroups, so an odd count gains a tile that lies past the end.
    if (streams) tiles += tiles % 2;
    slabs = shared + -__cvta_generic_to_shared(shared) % kSwizzleBytes;
    halos = slabs + p.slots.slabs * kSlabBytes;
    books = reinterpret_cast<Bookkeeping*>(halos + p.slots.halos * p.halo_slot_bytes);
  }

  __device__ Pixel corner(uint32_t index) const {
    uint32_t tile = member + index * p.team;
    if (p.backward && tile < p.tiles) tile = p.tiles - 1 - tile;
    const uint32_t band = p.by_tiles_across.divide(tile), stack = p.by_tiles_down.divide(band);
    return {static_cast<int32_t>(stack * p.tile_size.sample),
            static_cast<int32_t>((band - stack * p.tiles_down) * p.tile_size.y),
            static_cast<int32_t>((tile - band * p.tiles_across) * p.tile_size.x)};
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

// The copy engine fills whatever lies outside the input with zeros, which is the padding.
template <int Channels>
__device__ void load_halos(const Workshop<Channels>& shop) {
  const TiledConv& p = shop.p;
  RingCursor ring(shop.books->halos, p.slots.halos);
  const uint32_t together = shop.streams ? 2 : 1;
  for (uint32_t first = 0; first < shop.tiles; first += together) {
    shop.for_each_halo([&](int chunk, int phase_y, int phase_x) {
      for (uint32_t tile = first; tile < first + together; ++tile, ring.advance(1)) {
        const Pixel corner = shop.corner(tile);
        const int32_t start[] = {
            chunk * kChunkChannels, corner.x * p.shape.x.stride - p.shape.x.padding + phase_x,
            corner.y * p.shape.y.stride - p.shape.y.padding + phase_y, corner.sample};
        cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_cluster, cuda::ptx::space_global,
                                        shop.halos + ring.slot() * p.halo_slot_bytes, &p.input,
                                        start, ring.claim(p.halo_bytes));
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
  static constexpr int kPixelsAtOnce = kPixels < 4 ? kPixels : 4;
  static constexpr int kRoundsPerGroup = kPixels / kPixelsAtOnce;
  static constexpr int kRounds = Channels / kGroupChannels * kRoundsPerGroup;
  static constexpr uint32_t kNoSlot = ~0u;
  enum Barrier { kReady = 1, kTurn };  // kTurn + 1 is the second warpgroup's

 public:
  __device__ Warpgroup(const Workshop<Channels>& shop, uint32_t index)
      : shop_(shop),
        p_(shop.p),
        index_(index),
        slabs_address_(
            __shfl_sync(~0u, static_cast<uint32_t>(__cvta_generic_to_shared(shop.slabs)), 0)),
        halos_address_(slabs_address_ + (shop.halos - shop.slabs)),
        halos_(shop.books->halos, p_.slots.halos),
        slabs_(shop.books->slabs, p_.slots.slabs) {}

  __device__ void run() {
    prepare();
    const uint32_t halos_per_tile = (p_.shape.inputs + kChunkChannels - 1) / kChunkChannels *
                                    phases(p_.shape.y) * phases(p_.shape.x);
    halos_.advance(shop_.streams ? index_ : index_ * halos_per_tile);
    for (uint32_t tile = index_; tile < shop_.tiles; tile += 2) {
      const Places places = locate(shop_.corner(tile));
      if (p_.epilogue.has_residual) prefetch_residual(places);
      Sums sums = {};
      wgmma::pin(sums);
      // With a resident filter they take turns, so that one's epilogue hides behind the other's
      // products. Left alone they would fall into step.
      if (!shop_.streams && tile > 0) synchronise(kTurn + index_);
      handover_slab_ = tile + 1 < shop_.tiles ? p_.last_slab : kNoSlot;
      start_products(sums);
      wgmma::wait<0>();
      wgmma::pin(sums);
      release_slots();
      finish(sums, places);
      if (!shop_.streams) halos_.advance(halos_per_tile);
    }
  }

 private:
  // Where a thread's first pixel lies, and a bit for each of its pixels that is inside the result.
  struct Places {
    int64_t out, residual;
    uint32_t inside;
  };

  __device__ static void synchronise(uint32_t barrier) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kComputingThreads) : "memory");
  }

  __device__ static void signal(uint32_t barrier) {
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(kComputingThreads) : "memory");
  }

  __device__ static constexpr int channel_of_round(int round) {
    return round / kRoundsPerGroup * kGroupChannels;
  }
  __device__ static constexpr int first_pixel_of_round(int round) {
    return round % kRoundsPerGroup * kPixelsAtOnce;
  }

  __device__ int first_channel() const {
    return shop_.channel_tile * Channels + threadIdx.x % 4 * kVectorChannels;
  }

  __device__ void prepare() const {
    if (const int c = threadIdx.x; c < Channels) {
      // By place in a vector first, so that neighbouring threads read different banks.
      shop_.books->table[c % kVectorChannels * (Channels / kVectorChannels) + c / kVectorChannels] =
          p_.epilogue.template coefficients<float>(
              0, min(shop_.channel_tile * Channels + c, p_.shape.outputs - 1));
    }
    if (!shop_.streams) {
      p_.packer.template pack<6>(shop_.channel_tile, threadIdx.x, kComputingThreads, shop_.slabs);
      cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    }
    synchronise(kReady);
  }

  // A warp holds two rows of each block, and each four of its threads one column.
  __device__ Places locate(Pixel corner) const {
    const int y = corner.y + threadIdx.x / 32 % 4 * 2, x = corner.x + threadIdx.x % 32 / 4;
    Places places{p_.out.image.offset(corner.sample, first_channel(), y, x),
                  p_.residual.image.offset(corner.sample, first_channel(), y, x)};
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const Pixel& block = p_.block_corner[pixel / 2];
      const bool inside = corner.sample + block.sample < p_.shape.samples &&
                          y + block.y + pixel % 2 < p_.shape.y.out && x + block.x < p_.shape.x.out;
      places.inside |= inside << pixel;
    }
    return places;
  }

  __device__ void prefetch_residual(const Places& places) const {
    // Each of four neighbours asks for one group of channels.
    const int skipped = threadIdx.x % 4 * (kGroupChannels - kVectorChannels);
    if (!p_.residual.vectors || threadIdx.x % 4 * kGroupChannels >= Channels ||
        first_channel() + skipped >= p_.shape.outputs)
      return;
    const T* const first = reinterpret_cast<T*>(p_.residual.image.data) + places.residual + skipped;
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (places.inside >> pixel & 1) prefetch_to_l2(first + p_.residual_offset[pixel]);
    }
  }

  // Returns with the last products still running. The tensor cores queue only a few, so every
  // choice is made outside the loop over the taps.
  __device__ void start_products(Sums& sums) {
    shop_.for_each_halo([&](int chunk, int phase_y, int phase_x) {
      const int channels = p_.shape.inputs - chunk * kChunkChannels;
      halos_.await_filled();
      if (channels > 3 * kStepChannels) {
        multiply_halo<4>(sums, chunk, phase_y, phase_x);
      } else if (channels > 2 * kStepChannels) {
        multiply_halo<3>(sums, chunk, phase_y, phase_x);
      } else if (channels > kStepChannels) {
        multiply_halo<2>(sums, chunk, phase_y, phase_x);
      } else {
        multiply_halo<1>(sums, chunk, phase_y, phase_x);
      }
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
        if (slab == handover_slab_) signal(kTurn + 1 - index_);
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

  // In rounds of a few pixels and one group of channels, each of which fetches the next's
  // residuals.
  __device__ void finish(const Sums& sums, const Places& places) const {
    const auto channels_left = [&](int round) {
      return p_.shape.outputs - first_channel() - channel_of_round(round);
    };
    const auto presence = [&](int round) {
      const uint32_t bits =
          channels_left(round) > 0 ? places.inside >> first_pixel_of_round(round) : 0;
      return [=](int i) { return (bits >> i & 1) != 0; };
    };
    uint4 upcoming[kPixelsAtOnce] = {};
    const auto fetch = [&](int round) {
      if (!p_.epilogue.has_residual || round == kRounds) return;
      const int64_t first = places.residual + channel_of_round(round) * p_.residual.image.channel;
      p_.residual.read(upcoming, channels_left(round), presence(round), [&](int i) {
        return first + p_.residual_offset[first_pixel_of_round(round) + i];
      });
    };
    fetch(0);
    // Unrolled, the epilogue's many branches would overflow the instruction cache.
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      uint4 residuals[kPixelsAtOnce];
#pragma unroll
      for (int i = 0; i < kPixelsAtOnce; ++i) residuals[i] = sealed(upcoming[i]);
      fetch(round + 1);
      float values[kPixelsAtOnce * kVectorChannels];
      take_sums<0>(sums, round, values);
      const int vector = channel_of_round(round) / kVectorChannels + threadIdx.x % 4;
      finish_pixels<T>(p_.epilogue, values, shop_.books->table + vector, Channels / kVectorChannels,
                       residuals);
      const int64_t first = places.out + channel_of_round(round) * p_.out.image.channel;
      p_.out.template write<T>(values, channels_left(round), presence(round), [&](int i) {
        return first + p_.out_offset[first_pixel_of_round(round) + i];
      });
    }
  }

  // Registers cannot be indexed, so each round has a branch of its own.
  template <int Round>
  __device__ static void take_sums(const Sums& sums, int round,
                                   float (&values)[kPixelsAtOnce * kVectorChannels]) {
    if constexpr (Round + 1 < kRounds) {
      if (round > Round) return take_sums<Round + 1>(sums, round, values);
    }
#pragma unroll
    for (int i = 0; i < kPixelsAtOnce * kVectorChannels; ++i) {
      const int pixel = first_pixel_of_round(Round) + i / kVectorChannels, c = i % kVectorChannels;
      const int sum = channel_of_round(Round) / 2 + c / 2 * 4 + pixel % 2 * 2 + c % 2;
      asm volatile("mov.f32 %0, %1;" : "=f"(values[i]) : "f"(sums[pixel / 2][sum]));
    }
  }

  const Workshop<Channels>& shop_;
  const TiledConv& p_;
  const uint32_t index_;
  const uint32_t slabs_address_,
      halos_address_;  // shuffled, so as not to be recomputed in the loop
  RingCursor halos_, slabs_;
  uint32_t held_halo_ = kNoSlot, held_slab_ = kNoSlot, handover_slab_;
};

template <class T, int Channels, int Blocks>
__global__ void __launch_bounds__(kTiledThreads, 1)
    convolve_tiles(const __grid_constant__ TiledConv p) {
  extern __shared__ char shared[];
  const Workshop<Channels> shop(p, shared);
  if (threadIdx.x < kMaxSlots) {
    shop.books->halos.initialise(threadIdx.x, kWarpgroup / 32);
    shop.books->slabs.initialise(threadIdx.x, kComputingThreads / 32);
    cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
  }
  __syncthreads();
  release_next_kernel();
  await_previous_kernel();

  // Through a shuffle, so that the compiler keeps what depends on it in uniform registers.
  const uint32_t warpgroup = __shfl_sync(~0u, threadIdx.x / kWarpgroup, 0);
  if (warpgroup == 2) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == kComputingThreads) load_halos(shop);
    if (threadIdx.x == kComputingThreads + 32 && shop.streams) load_slabs(shop);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Warpgroup<T, Channels, Blocks>(shop, warpgroup).run();
  }
}

template <class T, size_t... I>
void start_tiles(const TiledConv& p, const ConvPlan& plan, std::index_sequence<I...>) {
  const Device& device = current_device();
  const Launch shape{p.team * p.channel_tiles, kTiledThreads,
                     static_cast<size_t>(device.shared_bytes)};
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

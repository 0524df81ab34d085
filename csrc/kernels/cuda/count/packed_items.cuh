#pragma once

#include "kernels/cuda/count/adjacent.cuh"
#include "kernels/cuda/count/tiles.cuh"
#include "kernels/view.h"

namespace trt_ops::gpu {

// The usual case, read 16 bytes at a time: adjacent ids, with adjacent float32 weights or none.
// `Id` is unsigned, and there are no more bins than `id_range`, so a negative id is too large for
// them. Bools come as bytes, and their two bins share a slab.
template <class Id, bool Weighted>
class PackedItems {
  static constexpr int kWidth = Weighted ? kVectorBytes / sizeof(float) : kVectorBytes / sizeof(Id);
  using Wide = std::conditional_t<sizeof(Id) == 8, uint64_t, uint32_t>;

 public:
  static constexpr int kItems = std::max(kLoadBatch, kWidth);
  static constexpr bool kBareIds = !Weighted;

  explicit PackedItems(const Items& items)
      : ids_(reinterpret_cast<const Id*>(items.ids.data)),
        row_stride_(items.ids.row_stride),
        length_(items.length),
        largest_key_(items.ids.dtype == c10::kBool ? 1 : UINT32_MAX),
        weights_(reinterpret_cast<const float*>(items.weights.data)) {
    constexpr int64_t kLongRow = 1 << 15;
    const bool aligned =
        is_aligned(ids_, kWidth * sizeof(Id)) && (items.rows == 1 || row_stride_ % kWidth == 0);
    lead_mask_ = aligned || length_ < kLongRow ? 0 : kWidth - 1;
  }

  // What the tiles must cover: those of a long row start at the aligned address before it.
  C10_HOST_DEVICE int64_t span() const { return length_ + lead_mask_; }

  // Quicker than tiles, for a visitor that takes only a key and works alone.
  template <class Visitor>
  __device__ void visit_keys(uint32_t row, uint32_t thread, uint32_t threads, Slab slab,
                             Visitor visit) const {
    visit_adjacent(
        length_, thread, threads, [&](Wide id) { visit(key(id, slab)); }, ids_ + row * row_stride_);
  }

  template <int K, Loads How, class Visitor>
  __device__ void visit_tile(uint32_t row, int64_t begin, Team team, Slab slab,
                             Visitor visit) const {
    begin -= reinterpret_cast<uintptr_t>(ids_ + row * row_stride_) / sizeof(Id) & lead_mask_;
    const Id* const ids = ids_ + row * row_stride_ + begin;
    const float* const weights = Weighted ? weights_ + row * row_stride_ + begin : nullptr;
    if constexpr (How == Loads::kVectors) {
      const bool aligned = reinterpret_cast<uintptr_t>(ids) % alignof(Pack<Id, kWidth>) == 0 &&
                           reinterpret_cast<uintptr_t>(weights) % kVectorBytes == 0;
      const bool whole =
          aligned && team.tile == team.lanes * K && begin >= 0 && begin + team.tile <= length_;
      // Weights pool across a warp, which must therefore not part ways between its teams.
      if (Weighted ? __all_sync(~0u, whole) : whole) {
        Pack<Id, kWidth> id_packs[K / kWidth];
        Pack<float, kWidth> weight_packs[K / kWidth] = {};
#pragma unroll
        for (int p = 0; p < K / kWidth; ++p) {
          const uint32_t first = (team.lane + p * team.lanes) * kWidth;
          id_packs[p] = load_past_l1<kWidth>(ids + first);
          if constexpr (Weighted) weight_packs[p] = load_past_l1<kWidth>(weights + first);
        }
#pragma unroll
        for (int k = 0; k < K; ++k) {
          visit(k, key(element(id_packs[k / kWidth], k % kWidth), slab),
                weight_packs[k / kWidth].value[k % kWidth]);
        }
        return;
      }
    }
    constexpr int kBatch = std::min(K, kLoadBatch);
    const int32_t from = max(-begin, int64_t{0}), to = min(length_ - begin, int64_t{team.tile});
#pragma unroll
    for (int batch = 0; batch < K; batch += kBatch) {
      if (static_cast<int32_t>(batch * team.lanes) >= to) break;
      Id loaded[kBatch] = {};
      float loaded_weights[kBatch] = {};
      const auto index = [&](int k) -> int32_t { return team.lane + (batch + k) * team.lanes; };
      const auto present = [&](int k) { return index(k) >= from && index(k) < to; };
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (static_cast<int32_t>((batch + k) * team.lanes) >= to) break;
        if (present(k)) loaded[k] = __ldcg(ids + index(k));
        if (Weighted && present(k)) loaded_weights[k] = __ldcg(weights + index(k));
      }
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (static_cast<int32_t>((batch + k) * team.lanes) >= to) break;
        visit(batch + k, present(k) ? key(loaded[k], slab) : slab.bins, loaded_weights[k]);
      }
    }
  }

 private:
  __device__ uint32_t key(Wide id, Slab slab) const {
    const Wide cap = sizeof(Id) == 1 ? min(slab.bins, largest_key_) : slab.bins;
    return min(id - static_cast<Wide>(slab.first), cap);
  }

  const Id* ids_;
  int64_t row_stride_, length_;
  uint32_t largest_key_, lead_mask_;
  const float* weights_;
};

// Two adjacent uint8 labels for each item, alike in their alignment. It has no tiles.
class BytePairs {
 public:
  static constexpr int kItems = kVectorBytes;
  static constexpr bool kBareIds = true;

  explicit BytePairs(const Items& items) : items_(items) {}

  template <class Visitor>
  __device__ void visit_keys(uint32_t row, uint32_t thread, uint32_t threads, Slab slab,
                             Visitor visit) const {
    const auto labels = [&](const PerItem& values) {
      return reinterpret_cast<const uint8_t*>(values.data) + row * values.row_stride;
    };
    const uint32_t classes = items_.classes, ignored = min(items_.ignored, uint64_t{UINT32_MAX});
    const uint32_t first = slab.first;
    visit_adjacent(
        items_.length, thread, threads,
        [&](uint32_t target, uint32_t prediction) {
          const uint32_t key = min(target * classes + prediction - first, slab.bins);
          // A target that is too large has put the key past the last bin already.
          visit(prediction < classes && target != ignored ? key : slab.bins);
        },
        labels(items_.ids), labels(items_.predictions));
  }

 private:
  Items items_;
};

}  // namespace trt_ops::gpu

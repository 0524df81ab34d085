// A source feeds a team of threads one tile of a row. `visit(slot, key, weight)` gets each item's
// bin within the slab, or `slab.bins` for an item to leave out. All threads of a team make the same
// calls, but a slot that lies past the row's end for all of them may be skipped.
//
// Counting may begin while the totals are still being zeroed, so all loads go past L1.
#pragma once

#include <ATen/ceil_div.h>

#include "kernels/count.h"
#include "kernels/cuda/count/adjacent.cuh"
#include "kernels/view.h"

namespace trt_ops::gpu {

struct Slab {
  uint64_t first;
  uint32_t bins;
};

struct Team {
  uint32_t lane, lanes;
  int32_t tile;  // items: K for each lane, or fewer to spread a short row over more blocks
};

inline constexpr int kLoadBatch = 8;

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
    visit_adjacent(ids_ + row * row_stride_, length_, thread, threads,
                   [&](Wide id) { visit(key(id, slab)); });
  }

  template <int K, class Visitor>
  __device__ void visit_tile(uint32_t row, int64_t begin, Team team, Slab slab,
                             Visitor visit) const {
    begin -= reinterpret_cast<uintptr_t>(ids_ + row * row_stride_) / sizeof(Id) & lead_mask_;
    const Id* const ids = ids_ + row * row_stride_ + begin;
    const float* const weights = Weighted ? weights_ + row * row_stride_ + begin : nullptr;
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
    const int32_t from = max(-begin, int64_t{0}), to = min(length_ - begin, int64_t{team.tile});
#pragma unroll
    for (int batch = 0; batch < K; batch += kLoadBatch) {
      if (static_cast<int32_t>(batch * team.lanes) >= to) break;
      Id loaded[kLoadBatch] = {};
      float loaded_weights[kLoadBatch] = {};
      const auto index = [&](int k) -> int32_t { return team.lane + (batch + k) * team.lanes; };
      const auto present = [&](int k) { return index(k) >= from && index(k) < to; };
#pragma unroll
      for (int k = 0; k < kLoadBatch; ++k) {
        if (static_cast<int32_t>((batch + k) * team.lanes) >= to) break;
        if (present(k)) loaded[k] = __ldcg(ids + index(k));
        if (Weighted && present(k)) loaded_weights[k] = __ldcg(weights + index(k));
      }
#pragma unroll
      for (int k = 0; k < kLoadBatch; ++k) {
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

// Any dtypes and strides, with weights or a second label. Dtypes are chosen at run time, once for
// each batch of loads.
template <bool Weighted>
class AnyItems {
  using Bits = uint64_t[kLoadBatch];

 public:
  static constexpr int kItems = kLoadBatch;
  static constexpr bool kBareIds = false;

  explicit AnyItems(const Items& items)
      : items_(items), ids_(items.ids), second_(Weighted ? items.weights : items.predictions) {}

  C10_HOST_DEVICE int64_t span() const { return items_.length; }

  template <int K, class Visitor>
  __device__ void visit_tile(uint32_t row, int64_t begin, Team team, Slab slab,
                             Visitor visit) const {
    const int64_t end = min(begin + team.tile, items_.length);
#pragma unroll
    for (int batch = 0; batch < K; batch += kLoadBatch, begin += kLoadBatch * team.lanes) {
      if (begin >= end) break;
      const uint32_t count = min(end - begin, int64_t{kLoadBatch * team.lanes});
      Bits ids, second;
      ids_.load(row, begin, count, team, ids);
      if (second_.data != nullptr) second_.load(row, begin, count, team, second);

      uint32_t keys[kLoadBatch];
#pragma unroll
      for (int k = 0; k < kLoadBatch; ++k) {
        uint64_t bin = ids_.label(ids[k]);
        if (!Weighted && second_.data != nullptr) {
          bin = items_.pair_bin(bin, second_.label(second[k]));
        }
        const bool present = team.lane + k * team.lanes < count;
        keys[k] = present ? min(bin - slab.first, uint64_t{slab.bins}) : slab.bins;
      }
      double weights[kLoadBatch] = {};
      if constexpr (Weighted) {
        visit_weight_type(items_.weights.dtype, [&](auto tag) {
          using Weight = TRT_OPS_TYPE_OF(tag);
#pragma unroll
          for (int k = 0; k < kLoadBatch; ++k) {
            weights[k] = from_bits<Pack<Weight, 8 / sizeof(Weight)>>(second[k]).value[0];
          }
        });
      }
#pragma unroll
      for (int k = 0; k < kLoadBatch; ++k) {
        if (k * team.lanes < count) visit(batch + k, keys[k], weights[k]);
      }
    }
  }

 private:
  // Loads raw bits and interprets them later, so that both columns' loads are in flight together.
  struct Reader {
    const char* data;
    int64_t row_bytes, step_bytes;
    uint64_t range;
    uint64_t past_range;  // what bits past the range mean: a negative id, or true
    int bytes;

    explicit Reader(const PerItem& column)
        : data(column.data),
          range(id_range(column.dtype)),
          past_range(column.dtype == c10::kBool ? 1 : kNoBin),
          bytes(c10::elementSize(column.dtype)) {
      row_bytes = column.row_stride * bytes;
      step_bytes = column.stride * bytes;
    }

    __device__ void load(uint32_t row, int64_t begin, uint32_t count, Team team, Bits& bits) const {
      const char* at = data + row * row_bytes + (begin + team.lane) * step_bytes;
      const auto load_as = [&](auto tag) {
#pragma unroll
        for (int k = 0; k < kLoadBatch; ++k, at += team.lanes * step_bytes) {
          const bool present = team.lane + k * team.lanes < count;
          bits[k] = present ? __ldcg(reinterpret_cast<const TRT_OPS_TYPE_OF(tag)*>(at)) : 0;
        }
      };
      if (bytes == 8) return load_as(Type<uint64_t>{});
      if (bytes == 4) return load_as(Type<uint32_t>{});
      if (bytes == 2) return load_as(Type<uint16_t>{});
      load_as(Type<uint8_t>{});
    }

    __device__ uint64_t label(uint64_t bits) const { return bits < range ? bits : past_range; }
  };

  Items items_;
  Reader ids_, second_;
};

// The largest tile, up to `most` items for each lane, that leaves no part of a row idle.
inline int32_t tile_items(int64_t length, int64_t parts, int64_t lanes, int64_t most) {
  return lanes * std::min(most, at::ceil_div(length, parts * lanes));
}

// Visits tiles `part`, `part + parts` and so on.
template <class Source, class Visitor>
__device__ void visit_part(const Source& source, uint32_t row, uint32_t part, uint32_t parts,
                           Team team, Slab slab, Visitor visit) {
  const int64_t tile = team.tile;
  for (int64_t begin = part * tile; begin < source.span(); begin += parts * tile) {
    source.template visit_tile<Source::kItems>(row, begin, team, slab, visit);
  }
}

inline bool is_packed(const Items& items, int64_t bins) {
  const PerItem &ids = items.ids, &weights = items.weights;
  const bool usual_weights = weights.dtype == c10::kFloat && weights.stride == 1 &&
                             (items.rows == 1 || weights.row_stride == ids.row_stride) &&
                             c10::elementSize(ids.dtype) >= sizeof(float);
  return ids.stride == 1 && static_cast<uint64_t>(bins) <= id_range(ids.dtype) &&
         items.predictions.data == nullptr && (weights.data == nullptr || usual_weights);
}

template <bool Weighted, class Visitor>
void visit_source(const Items& items, int64_t bins, Visitor visit) {
  if (!is_packed(items, bins)) return visit(AnyItems<Weighted>(items));
  visit_unsigned(c10::elementSize(items.ids.dtype), [&](auto tag) {
    using Id = TRT_OPS_TYPE_OF(tag);
    if constexpr (!Weighted || sizeof(Id) >= sizeof(float)) visit(PackedItems<Id, Weighted>(items));
  });
}

}  // namespace trt_ops::gpu

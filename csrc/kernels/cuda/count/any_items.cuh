#pragma once

#include "kernels/cuda/count/item_reader.cuh"
#include "kernels/cuda/count/tiles.cuh"

namespace trt_ops::gpu {

// Any dtypes and strides, with or without predictions. Dtypes are chosen at run time, once for
// each batch of loads.
template <bool Weighted>
class AnyItems {
 public:
  static constexpr int kItems = kLoadBatch;
  static constexpr bool kBareIds = false;

  explicit AnyItems(const Items& items)
      : items_(items), ids_(items.ids), predictions_(items.predictions), weights_(items.weights) {}

  C10_HOST_DEVICE int64_t span() const { return items_.length; }

  template <int K, Loads, class Visitor>
  __device__ void visit_tile(uint32_t row, int64_t begin, Team team, Slab slab,
                             Visitor visit) const {
    constexpr int kBatch = std::min(K, kLoadBatch);
    using Bits = uint64_t[kBatch];
    const int64_t end = min(begin + team.tile, items_.length);
#pragma unroll
    for (int batch = 0; batch < K; batch += kBatch, begin += kBatch * team.lanes) {
      if (begin >= end) break;
      const uint32_t count = min(end - begin, int64_t{kBatch * team.lanes});
      const auto load = [&](const ItemReader& reader, Bits& bits) {
        reader.load(row, begin, count, team.lane, team.lanes, bits);
      };
      // Registers hold two of the three at a time.
      const bool pairs = predictions_.is_present();
      Bits ids, second;
      load(ids_, ids);
      if (pairs || Weighted) load(pairs || !Weighted ? predictions_ : weights_, second);

      uint32_t keys[kBatch];
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        uint64_t bin = ids_.label(ids[k]);
        if (pairs) bin = items_.pair_bin(bin, predictions_.label(second[k]));
        const bool present = team.lane + k * team.lanes < count;
        keys[k] = present ? min(bin - slab.first, uint64_t{slab.bins}) : slab.bins;
      }
      double weights[kBatch] = {};
      if constexpr (Weighted) {
        if (pairs) load(weights_, second);
        visit_weight_type(items_.weights.dtype, [&](auto tag) {
          using Weight = TRT_OPS_TYPE_OF(tag);
#pragma unroll
          for (int k = 0; k < kBatch; ++k) {
            weights[k] = from_bits<Pack<Weight, 8 / sizeof(Weight)>>(second[k]).value[0];
          }
        });
      }
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (k * team.lanes < count) visit(batch + k, keys[k], weights[k]);
      }
    }
  }

 private:
  Items items_;
  ItemReader ids_, predictions_, weights_;
};

}  // namespace trt_ops::gpu

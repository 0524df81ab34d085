#include "kernels/cuda/count/plan.h"

namespace trt_ops::gpu {
namespace {

constexpr int kVectorBytes = 16;

Reading reading_of(const CountArgs& args) {
  const auto& [ids, predictions, weights, rows, length, classes, ignored] = args.items;
  if (ids.stride != 1) return Reading::kAny;
  if (predictions.data != nullptr) {
    const bool alike = predictions.stride == 1 &&
                       (predictions.data - ids.data) % kVectorBytes == 0 &&
                       (rows == 1 || (predictions.row_stride - ids.row_stride) % kVectorBytes == 0);
    const bool bytes = ids.dtype == c10::kByte && predictions.dtype == c10::kByte;
    const bool fits = alike && bytes && classes <= UINT16_MAX && weights.data == nullptr;
    return fits ? Reading::kBytePairs : Reading::kAny;
  }
  const bool usual_weights = weights.dtype == c10::kFloat && weights.stride == 1 &&
                             (rows == 1 || weights.row_stride == ids.row_stride) &&
                             c10::elementSize(ids.dtype) >= sizeof(float);
  const bool fits = static_cast<uint64_t>(args.first_bin + args.bins) <= id_range(ids.dtype) &&
                    (weights.data == nullptr || usual_weights);
  return fits ? Reading::kPacked : Reading::kAny;
}

}  // namespace

Workload workload_of(const CountArgs& args) {
  const Items& items = args.items;
  const auto bytes = [](const PerItem& values) -> int {
    return values.data == nullptr ? 0 : c10::elementSize(values.dtype);
  };
  Workload w{items.rows, items.length, args.bins, reading_of(args)};
  w.weighted = items.weights.data != nullptr;
  w.deterministic = w.weighted && args.deterministic;
  w.totals_are_out = args.totals_fit_result() && !w.deterministic;
  w.cumulative = args.cumulative;
  w.scratch_bytes = args.scratch_bytes;
  w.item_bytes = bytes(items.ids) + bytes(items.predictions) + bytes(items.weights);
  w.out_bytes = c10::elementSize(args.out.dtype);
  const bool reads_vectors = w.reading != Reading::kAny && !w.weighted;
  w.tile_items = reads_vectors ? kAdjacentLoads * kVectorBytes / w.item_bytes : kLoadBatch;
  w.sorted_bytes = sizeof(uint16_t);
  if (w.deterministic) {
    w.cell_bytes = kFixedSumBytes;
    w.total_bytes = kFixedSumBytes + kPeakBytes;
  } else if (w.weighted) {
    w.cell_bytes = w.total_bytes = kSumBytes;
    w.sorted_bytes += sorts_as_float(items.weights.dtype) ? sizeof(float) : sizeof(double);
  } else {
    w.cell_bytes = kCountBytes;
    w.total_bytes = w.totals_are_out ? w.out_bytes : items.length > UINT32_MAX ? 8 : 4;
  }
  return w;
}

}  // namespace trt_ops::gpu

// Describes tensors to the kernels of the epilogue pass.
#pragma once

#include "ops/mapping.h"
#include "ops/operators.h"

namespace trt_ops {

// Lays the operands out as sheets, unless some operand's positions are not evenly spaced.
class SheetLayout {
 public:
  SheetLayout(const Tensor& out, const Tensor& x, const Tensor& residual)
      : out_(out), operands_{&out, &x, &residual} {
    mutable_bytes_of(out);  // first: asking for it may move a copy-on-write tensor's memory
  }

  std::optional<NormArgs> arguments(const Epilogue& epilogue, bool by_sample) const {
    Extents samples{0}, channels{1}, positions;
    for (int64_t dim : memory_order(out_)) {
      if (dim >= 2) positions.push_back(dim);
    }
    if (!by_sample) {
      // Longer sheets make fuller tiles.
      if (!epilogue.has_channel_operands() || out_.size(1) == 1) {
        if (auto flat = arguments(epilogue, {}, {}, memory_order(out_))) return in_long_rows(*flat);
      }
      Extents joined = positions;
      joined.insert(joined.begin(), 0);
      if (auto args = arguments(epilogue, {}, channels, joined)) return args;
    }
    return arguments(epilogue, samples, channels, positions);
  }

 private:
  // One channel is as much interleaved as planar, and so it gets tiles of many rows.
  static NormArgs in_long_rows(NormArgs args) {
    std::swap(args.rows, args.columns);
    for (Sheets* s : {&args.out, &args.x, &args.residual}) {
      s->row_stride = s->column_stride;
    }
    args.interleaved = true;
    return args;
  }

  // The stride of the dimensions `dims` of the result, merged, in an operand that broadcasts to it.
  std::optional<Dim> merged(const Tensor& operand, const Extents& dims) const {
    Extents sizes, strides;
    for (int64_t dim : dims) {
      const int64_t own = dim - out_.dim() + operand.dim();
      sizes.push_back(out_.sizes()[dim]);
      strides.push_back(own >= 0 && operand.sizes()[own] != 1 ? operand.strides()[own] : 0);
    }
    const Dims collapsed = collapse(sizes.data(), strides.data(), dims.size());
    return collapsed.size() == 1 ? std::optional(collapsed[0]) : std::nullopt;
  }

  std::optional<NormArgs> arguments(const Epilogue& epilogue, const Extents& samples,
                                    const Extents& channels, const Extents& positions) const {
    NormArgs args{out_.scalar_type()};
    args.epilogue = epilogue;
    Sheets* const sheets[] = {&args.out, &args.x, &args.residual};
    for (int i = 0; i < 3 && operands_[i]->defined(); ++i) {
      const Tensor& operand = *operands_[i];
      const std::optional<Dim> position = merged(operand, positions);
      if (!position) return std::nullopt;
      const Dim sample = *merged(operand, samples), channel = *merged(operand, channels);
      if (i == 0) {
        args.interleaved =
            channel.size > 1 && (position->size == 1 || channel.stride < position->stride);
      }
      const Dim row = args.interleaved ? *position : channel;
      const Dim column = args.interleaved ? channel : *position;
      *sheets[i] = {const_cast<char*>(bytes_of(operand)), sample.stride, row.stride, column.stride};
      args.samples = sample.size, args.rows = row.size, args.columns = column.size;
    }
    return args;
  }

  const Tensor& out_;
  const std::array<const Tensor*, 3> operands_;
};

}  // namespace trt_ops

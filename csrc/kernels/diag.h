#pragma once

#include "kernels/dtypes.h"
#include "kernels/indexer.h"

namespace trt_ops {

// An input that does not collapse to this many dimensions is made contiguous first.
inline constexpr int kMaxDiagRank = 6;

// Spreads `batches` vectors of `length` values, at least one, over as many square matrices.
struct DiagArgs {
  char* out;
  const char* in;
  Dims in_dims;
  size_t word_bytes;
  int64_t batches, length, offset;

  int64_t side() const { return length + std::abs(offset); }
  int64_t out_size() const { return batches * side() * side(); }
};

// Where the input's values, numbered in order, land in the flat output. `Index` must hold twice the
// output's size.
template <class Index>
class DiagLayout {
 public:
  explicit DiagLayout(const DiagArgs& args) : length_(args.length), source_(args.in_dims) {
    const Index side = args.side();
    area_ = side * side;
    pitch_ = side + 1;
    first_ = args.offset >= 0 ? args.offset : -args.offset * side;
    by_area_ = Divider<Index>(area_);
    by_pitch_ = Divider<Index>(pitch_);
  }

  // One value, and where it lands.
  struct Entry {
    Index value;     // its number in the input
    Index along;     // its number on its own diagonal
    Index position;  // in the output
  };

  // The first value at or after `position`. Past the last one it lies beyond the output. There must
  // be at least one value.
  C10_HOST_DEVICE Entry seek(Index position) const {
    const Index batch = by_area_.divide(position), inside = position - batch * area_;
    const Index along = inside > first_ ? by_pitch_.divide(inside - first_ - 1) + 1 : 0;
    if (along >= length_) return {(batch + 1) * length_, 0, (batch + 1) * area_ + first_};
    return {batch * length_ + along, along, batch * area_ + first_ + along * pitch_};
  }

  C10_HOST_DEVICE Entry next(Entry at) const {
    if (at.along + 1 < length_) return {at.value + 1, at.along + 1, at.position + pitch_};
    return {at.value + 1, 0, at.position - at.along * pitch_ + area_};
  }

  C10_HOST_DEVICE int64_t source(Entry at) const { return source_(at.value); }

 private:
  Index length_, area_, pitch_, first_;
  Divider<Index> by_area_, by_pitch_;
  Indexer<Index, int64_t, kMaxDiagRank> source_;
};

}  // namespace trt_ops

// A gather is a map of the identity, except where it amounts to a transposition.
#include "kernels/cuda/gather/transpose.cuh"
#include "kernels/cuda/map/map.cuh"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

template <class Word>
struct Identity : Formula<Word, Word> {
  __device__ Word operator()(Word x) const { return x; }
};

template <class Word>
void gather(const Piece<1>& piece) {
  const Dims& dims = piece.in_dims[0];
  constexpr int64_t kBytes = sizeof(Word);
  const bool far_apart = std::abs(dims[0].stride) * kBytes >= tuning::kSectorBytes;
  if (far_apart && try_transpose<Word>(piece)) return;

  // Where most of each sector goes unused, one word per thread is quickest. Words narrower than a
  // register are worth packing even if it is another dimension that uses the rest.
  const Span span = span_of(dims);
  const Dim& along = kBytes < sizeof(uint32_t) ? *densest_of(dims) : dims[0];
  const int64_t run = std::abs(along.stride) == 1 ? along.size : 1;
  const bool sparse =
      run * kBytes < tuning::kSectorBytes &&
      (span.highest - span.lowest) * kBytes >= tuning::kSparseBytesPerWord * piece.count;
  map(Identity<Word>{}, piece, sparse);
}

}  // namespace

void run(const GatherArgs& narrow) {
  const GatherArgs args = widened(narrow);
  visit_word(args.word_bytes, [&](auto tag) {
    using Word = TRT_OPS_TYPE_OF(tag);
    for_each_piece<Identity<Word>>(as_traversal(args), gather<Word>);
  });
}

}  // namespace trt_ops::gpu

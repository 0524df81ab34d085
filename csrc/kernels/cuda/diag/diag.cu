#include <ATen/ceil_div.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/tuning.h"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

using tuning::kDiagStageThreads;
using tuning::kDiagThreads;

// Zeros, but for the words put in. It is held in whole registers, so that bytes cost no more.
template <class Word, int Width>
class OutputVector {
  using Register = std::conditional_t<(sizeof(Word) < sizeof(uint32_t)), uint32_t, Word>;
  static constexpr int kWordsEach = sizeof(Register) / sizeof(Word);

 public:
  __device__ void put(uint32_t place, Word word) {
#pragma unroll
    for (int r = 0; r < Width / kWordsEach; ++r) {
      Register merged = word;
      if constexpr (kWordsEach > 1) {
        merged = registers_.value[r] | merged << (place % kWordsEach * 8 * sizeof(Word));
      }
      registers_.value[r] = r == place / kWordsEach ? merged : registers_.value[r];
    }
  }

  __device__ Pack<Word, Width> get() const { return from_bits<Pack<Word, Width>>(registers_); }

 private:
  Pack<Register, Width / kWordsEach> registers_{};
};

// A thread composes `Width` elements of the output, which mostly hold no value or one, and stores
// them once. The first threads of each stage also prefetch that stage's values.
template <class Word, class Index, int Width>
__global__ void __launch_bounds__(kDiagThreads)
    diag(Word* out, const Word* in, const Index size, const Index values, const Index stage_values,
         const __grid_constant__ DiagLayout<Index> layout) {
  const Index thread = Index{blockIdx.x} * kDiagThreads + threadIdx.x;
  const Index begin = thread * Width, end = min(begin + Width, size);
  auto at = layout.seek(begin);
  const auto read = [&] { return load<1>(in + layout.source(at)).value[0]; };
  await_previous_kernel();
  Word word{};
  if (at.position < end) word = read();

  const uint32_t ahead = thread % kDiagStageThreads * (tuning::kSectorBytes / sizeof(Word));
  if (ahead < stage_values) {
    const Index wanted = thread / kDiagStageThreads * stage_values + ahead;
    if (wanted < values) prefetch_to_l2(in + layout.source({wanted}));
  }

  OutputVector<Word, Width> composed;
  while (at.position < end) {
    composed.put(at.position - begin, word);
    at = layout.next(at);
    if (at.position < end) word = read();
  }
  const Pack<Word, Width> pack = composed.get();
  if (begin + Width <= size) return store(out + begin, pack);
#pragma unroll
  for (int w = 0; w < Width - 1; ++w) {
    if (begin + w < size) out[begin + w] = pack.value[w];
  }
}

template <class Word, class Index>
void launch_diag(const DiagArgs& args) {
  constexpr int kWidth = kVectorBytes / sizeof(Word);
  const unsigned blocks = at::ceil_div<int64_t>(args.out_size(), kDiagThreads * kWidth);
  const Index size = args.out_size(), values = args.batches * args.length;
  const Index stage_values =
      at::ceil_div(kDiagStageThreads * kWidth * args.length, args.side() * args.side());
  launch<diag<Word, Index, kWidth>>(
      current_device(), Launch::alone(blocks, kDiagThreads), reinterpret_cast<Word*>(args.out),
      reinterpret_cast<const Word*>(args.in), size, values, stage_values, DiagLayout<Index>(args));
}

}  // namespace

void run(const DiagArgs& args) {
  visit_word(args.word_bytes, [&](auto tag) {
    using Word = TRT_OPS_TYPE_OF(tag);
    if (args.out_size() > 1 << 30) return launch_diag<Word, uint64_t>(args);
    launch_diag<Word, uint32_t>(args);
  });
}

}  // namespace trt_ops::gpu

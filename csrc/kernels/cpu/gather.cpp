#include <ATen/Parallel.h>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/view_walker.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

// Small enough that a block copied column by column stays in L1.
constexpr int64_t kBlockBytes = 8192;
constexpr int64_t kGrainBytes = 65536;

}  // namespace

void run(const GatherArgs& narrow) {
  const GatherArgs args = widened(narrow);
  int64_t count = 1;
  for (const Dim& dim : args.dims) count *= dim.size;
  visit_word(args.word_bytes, [&](auto tag) {
    using Word = TRT_OPS_TYPE_OF(tag);
    constexpr int64_t kBlock = kBlockBytes / sizeof(Word);
    at::parallel_for(0, count, kGrainBytes / sizeof(Word), [&](int64_t begin, int64_t end) {
      ViewWalker<Word> in(reinterpret_cast<Word*>(const_cast<char*>(args.in)), args.dims, begin);
      with_best_isa([&](auto) {
        for (int64_t next = begin; next < end; next += kBlock) {
          in.read(reinterpret_cast<Word*>(args.out) + next, std::min(kBlock, end - next));
        }
      });
    });
  });
}

}  // namespace trt_ops::cpu

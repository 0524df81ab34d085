#include <ATen/Parallel.h>

#include <cstring>

#include "kernels/cpu/view_walker.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

constexpr int64_t kTileBytes = 16384;
constexpr int64_t kGrainBytes = 131072;

}  // namespace

void run(const DiagArgs& args) {
  visit_word(args.word_bytes, [&](auto tag) {
    using Word = TRT_OPS_TYPE_OF(tag);
    constexpr int64_t kTile = kTileBytes / sizeof(Word);
    at::parallel_for(
        0, args.out_size(), kGrainBytes / sizeof(Word), [&](int64_t begin, int64_t end) {
          const DiagLayout<uint64_t> layout(args);
          Word* const out = reinterpret_cast<Word*>(args.out);
          auto at = layout.seek(begin);
          ViewWalker<Word> in(reinterpret_cast<Word*>(const_cast<char*>(args.in)), args.in_dims,
                              at.value);
          Word gathered[kTile];
          // A tile is still in L1 when its values follow its zeros.
          for (int64_t next = begin; next < end; next += kTile) {
            const int64_t count = std::min(kTile, end - next);
            std::memset(out + next, 0, count * sizeof(Word));
            const int64_t values = layout.seek(next + count).value - at.value;
            const Word* value = in.read_in_place_or_into(gathered, values);
            for (const Word* const last = value + values; value < last; at = layout.next(at))
              out[at.position] = *value++;
          }
        });
  });
}

}  // namespace trt_ops::cpu

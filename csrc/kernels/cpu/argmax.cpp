// The class with the highest score at each pixel. Vectors run along whichever axis is dense.
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>

#include "kernels/cpu/vectors.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

constexpr int64_t kMinScoresPerThread = 32768;
constexpr int64_t kBlockPixels = 1024;

template <class Isa, class T>
class Argmax {
  using Simd = Vectors<Isa, kLanes * sizeof(float)>;
  using Vector = typename Simd::template Vector<T>;
  using Integers = decltype(Vector{} < Vector{});
  static constexpr int kWidth = Simd::template kWidth<T>;

 public:
  explicit Argmax(const Scores& scores)
      : classes_(scores.classes),
        class_stride_(scores.class_stride),
        pixel_stride_(scores.pixel_stride) {}

  // For at most `kBlockPixels` pixels of one sample.
  void run(const T* scores, int64_t pixels, int32_t* out) const {
    if (class_stride_ == 1 && classes_ >= kWidth) {
      for (int64_t i = 0; i < pixels; ++i) out[i] = along_classes(scores + i * pixel_stride_);
      return;
    }
    const int64_t vectors = pixels / kWidth;
    if (pixel_stride_ == 1) {
      along_pixels(scores, vectors, 1, out);
    } else {
      along_pixels(scores, vectors, pixel_stride_, out);
    }
    for (int64_t i = vectors * kWidth; i < pixels; ++i) {
      out[i] = one_by_one(scores + i * pixel_stride_);
    }
  }

 private:
  int32_t one_by_one(const T* pixel) const {
    int32_t winner = 0;
    for (int32_t c = 1; c < classes_; ++c) {
      if (beats<opmath_type<T>>(pixel[c * class_stride_], pixel[winner * class_stride_]))
        winner = c;
    }
    return winner;
  }

  // One class at a time, so that memory is read in long runs however many classes there are.
  void along_pixels(const T* scores, int64_t vectors, int64_t stride, int32_t* out) const {
    Vector best[kBlockPixels / kWidth];
    Integers winners[kBlockPixels / kWidth];
    for (int64_t v = 0; v < vectors; ++v) {
      best[v] = Simd::load(scores + v * kWidth * stride, stride);
      winners[v] = Integers{};
    }
    for (int32_t c = 1; c < classes_; ++c) {
      const T* const plane = scores + c * class_stride_;
      for (int64_t v = 0; v < vectors; ++v) {
        __builtin_prefetch(plane + class_stride_ + v * kWidth * stride);
        const Vector score = Simd::load(plane + v * kWidth * stride, stride);
        const Integers wins = ~(score <= best[v]) & (best[v] == best[v]);  // `beats`, per lane
        best[v] = wins ? score : best[v];
        winners[v] = wins ? c : winners[v];
      }
    }
    for (int64_t v = 0; v < vectors; ++v) {
      for (int lane = 0; lane < kWidth; ++lane) out[v * kWidth + lane] = winners[v][lane];
    }
  }

  // Each lane follows every `kWidth`th class. The last vector overlaps the one before it.
  int32_t along_classes(const T* pixel) const {
    Vector best = Simd::load(pixel);
    Integers winners = lane_numbers(), has_nan = best != best;
    for (int64_t next = kWidth; next < classes_; next += kWidth) {
      const int32_t first = std::min(next, classes_ - kWidth);
      const Vector score = Simd::load(pixel + first);
      has_nan |= score != score;
      winners = score > best ? lane_numbers() + first : winners;
      best = score > best ? score : best;
    }
    const Vector top = across_lanes(best, [](Vector a, Vector b) { return a > b ? a : b; });
    const Integers candidates = has_nan | (best == top ? winners : INT32_MAX);
    const int32_t winner =
        across_lanes(candidates, [](Integers a, Integers b) { return a < b ? a : b; })[0];
    return winner < 0 ? one_by_one(pixel) : winner;
  }

  static Integers lane_numbers() {
    Integers numbers;
    for (int lane = 0; lane < kWidth; ++lane) numbers[lane] = lane;
    return numbers;
  }

  // Leaves the combination of all lanes in each of them.
  template <class Lanes, class Combine>
  static Lanes across_lanes(Lanes lanes, Combine combine) {
#pragma GCC unroll 4
    for (int distance = kWidth / 2; distance > 0; distance /= 2) {
      Lanes partners;
      for (int lane = 0; lane < kWidth; ++lane) partners[lane] = lanes[lane ^ distance];
      lanes = combine(lanes, partners);
    }
    return lanes;
  }

  int64_t classes_, class_stride_, pixel_stride_;
};

template <class T>
void argmax_between(const ArgmaxArgs& args, int64_t begin, int64_t end) {
  const Scores& scores = args.scores;
  with_best_isa([&](auto isa) {
    const Argmax<decltype(isa), T> argmax(scores);
    for (int64_t pixels; begin < end; begin += pixels) {
      const int64_t sample = begin / scores.pixels, first = begin % scores.pixels;
      pixels = std::min({end - begin, scores.pixels - first, kBlockPixels});
      const int64_t offset = sample * scores.sample_stride + first * scores.pixel_stride;
      argmax.run(reinterpret_cast<const T*>(scores.data) + offset, pixels,
                 args.predictions + begin);
    }
  });
}

}  // namespace

void run(const ArgmaxArgs& args) {
  const Scores& scores = args.scores;
  const int64_t grain = at::ceil_div(kMinScoresPerThread, scores.classes);
  at::parallel_for(0, scores.samples * scores.pixels, grain, [&](int64_t begin, int64_t end) {
    visit_floating(scores.dtype,
                   [&](auto tag) { argmax_between<TRT_OPS_TYPE_OF(tag)>(args, begin, end); });
  });
}

}  // namespace trt_ops::cpu

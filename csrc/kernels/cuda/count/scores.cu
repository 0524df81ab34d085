// Turns scores into predictions, and counts them or writes them out.
#include <ATen/ceil_div.h>

#include "kernels/cuda/count/argmax.cuh"
#include "kernels/cuda/count/item_reader.cuh"
#include "kernels/cuda/count/launchers.cuh"
#include "kernels/cuda/count/zeroing.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/kernels.h"

namespace trt_ops::gpu {
namespace {

constexpr int64_t kMaxTilePixels = kArgmaxThreads * kMaxPixelsEach;
constexpr int kBlocksPerSm = 4;
// A larger matrix would leave room for too few blocks. Its scores outweigh the predictions anyway.
constexpr uint64_t kMaxCountedClasses = 64;
constexpr int64_t kFewPixels = 1024, kFewClasses = 4;

struct Job {
  Scores scores;
  PerItem targets;  // absent if the predictions are to be written
  ItemReader target_reader;
  uint32_t classes = 0;
  uint64_t ignored;
  int64_t* matrices;
  int64_t matrix_stride;
  int32_t* predictions;
  int64_t prediction_sample_stride, prediction_stride;

  uint32_t tile_pixels, lanes_log2, parts;

  C10_HOST_DEVICE uint32_t matrix_bytes() const {
    return at::round_up<uint32_t>(classes * classes * sizeof(uint32_t), kVectorBytes);
  }
};

// A block takes every `parts`-th tile of one sample.
template <class T, class Way>
__global__ void __launch_bounds__(kArgmaxThreads, kBlocksPerSm)
    predict(const __grid_constant__ Job job) {
  const Scores& scores = job.scores;
  const uint32_t sample = blockIdx.x / job.parts, part = blockIdx.x - sample * job.parts;
  uint32_t* const cells = zeroed_shared_memory<uint32_t>(job.matrix_bytes());
  int32_t* const best = reinterpret_cast<int32_t*>(cells) + job.matrix_bytes() / sizeof(int32_t);
  char* const stage = reinterpret_cast<char*>(best + at::round_up(job.tile_pixels, 4u));
  const bool counts = job.target_reader.is_present();
  __syncthreads();
  await_previous_kernel();

  const int64_t step = int64_t{job.parts} * job.tile_pixels;
  for (int64_t first = int64_t{part} * job.tile_pixels; first < scores.pixels; first += step) {
    const ScoreTile<T> tile{
        reinterpret_cast<const T*>(scores.data) + sample * scores.sample_stride +
            first * scores.pixel_stride,
        static_cast<uint32_t>(min(scores.pixels - first, int64_t{job.tile_pixels})),
        static_cast<int32_t>(scores.classes), scores.class_stride, scores.pixel_stride};
    uint64_t targets[kMaxPixelsEach];
    if (counts)
      job.target_reader.load(sample, first, tile.pixels, threadIdx.x, kArgmaxThreads, targets);
    Way::find(tile, job.lanes_log2, stage, best);
    if (Way::kShares) __syncthreads();
#pragma unroll
    for (int k = 0; k < kMaxPixelsEach; ++k) {
      const uint32_t pixel = threadIdx.x + k * kArgmaxThreads;
      if (pixel >= tile.pixels) break;
      if (counts) {
        const uint64_t bin = confusion_bin(job.target_reader.label(targets[k]), best[pixel],
                                           job.classes, job.ignored);
        if (bin != kNoBin) atomicAdd(cells + static_cast<uint32_t>(bin), 1);
      } else {
        job.predictions[sample * job.prediction_sample_stride +
                        (first + pixel) * job.prediction_stride] = best[pixel];
      }
    }
    if (Way::kShares) __syncthreads();
  }
  __syncthreads();
  const Count count{reinterpret_cast<char*>(job.matrices + sample * job.matrix_stride), true};
  for (uint32_t bin = threadIdx.x; bin < job.classes * job.classes; bin += kArgmaxThreads)
    count.flush(bin, cells[bin]);
}

template <class T, class Way>
void start(const Device& device, Job job, int64_t tile_pixels, size_t stage_bytes = 0) {
  const Scores& scores = job.scores;
  // Whole waves of blocks, each with tiles enough to outweigh its flush.
  constexpr int64_t kMinTilesEach = 6, kMaxWaves = 8;
  const int64_t wave = kBlocksPerSm * device.multiprocessors,
                tiles = scores.samples * scores.pixels / tile_pixels;
  const int64_t blocks = wave * std::clamp<int64_t>(tiles / wave / kMinTilesEach, 1, kMaxWaves);
  job.tile_pixels = tile_pixels;
  job.parts = std::min(at::ceil_div(scores.pixels, tile_pixels),
                       std::max<int64_t>(blocks / scores.samples, 1));
  const size_t best_bytes = at::round_up<size_t>(tile_pixels * sizeof(int32_t), kVectorBytes);
  const Launch shape{static_cast<unsigned>(scores.samples * job.parts), kArgmaxThreads,
                     job.matrix_bytes() + best_bytes + stage_bytes};
  launch<predict<T, Way>>(device, shape, job);
}

template <class T>
void choose_way(const Device& device, Job job) {
  const Scores& s = job.scores;
  constexpr int64_t kWidth = kVectorBytes / sizeof(T);
  const bool aligned =
      is_aligned(s.data, kVectorBytes) && (s.samples == 1 || s.sample_stride % kWidth == 0);
  const int64_t all_pixels = s.samples * s.pixels, pixel_bytes = s.classes * sizeof(T);
  // Threads for each pixel that keep the GPU busy, while each still has a few classes.
  const int64_t busy_lanes =
      std::min(device.multiprocessors * int64_t{512} / all_pixels, s.classes / 8);

  const bool few_interleaved = s.classes <= kFewClasses && s.pixel_stride == s.classes;
  if (few_interleaved || (s.pixel_stride == 1 && busy_lanes < 4)) {
    // With two classes, a thread's vectors must hold enough pixels to keep DRAM busy.
    const bool vectors = s.pixel_stride == 1 && (s.classes > 2 || kWidth == kMaxPixelsEach) &&
                         aligned && s.pixels % kWidth == 0 && s.class_stride % kWidth == 0;
    if (vectors)
      return start<T, ByPlanes<T, true>>(device, job, kArgmaxThreads * ByPlanes<T, true>::kPixels);
    return start<T, ByPlanes<T, false>>(device, job, kArgmaxThreads * ByPlanes<T, false>::kPixels);
  }
  const auto use_lanes = [&](int64_t wanted) {
    job.lanes_log2 = c10::llvm::Log2_64_Ceil(
        wanted > 2 * kWarp ? kArgmaxThreads : std::clamp<int64_t>(wanted, 1, kWarp));
    return int64_t{kArgmaxThreads} >> job.lanes_log2;  // pixels at once
  };
  const int64_t stage_room = device.shared_bytes / (kBlocksPerSm + 2);
  if (s.class_stride != 1 || s.pixel_stride != s.classes || pixel_bytes > stage_room) {
    const int64_t adjacent_lanes =
        s.class_stride == 1
            ? (s.classes < 4096 ? std::min<int64_t>(s.classes / 8, kWarp) : kArgmaxThreads)
            : 1;
    return start<T, ByPixels<T>>(device, job, use_lanes(std::max(busy_lanes, adjacent_lanes)));
  }
  const int64_t room = std::min(stage_room / pixel_bytes, kMaxTilePixels);
  const int64_t at_once =
      use_lanes(std::max(busy_lanes, at::ceil_div<int64_t>(kArgmaxThreads, room)));
  const int64_t even = at::ceil_div<int64_t>(all_pixels, 4 * device.multiprocessors);
  const int64_t pixels =
      std::min(room, std::max<int64_t>(std::min(room, even) / at_once, 1) * at_once);
  const size_t stage_bytes = pixels * pixel_bytes + kVectorBytes;
  if (aligned && s.classes % kWidth == 0)
    return start<T, ByStagedPixels<T, true>>(device, job, pixels, stage_bytes);
  start<T, ByStagedPixels<T, false>>(device, job, pixels, stage_bytes);
}

void run(Job job) {
  Scores& s = job.scores;
  // A block keeps to one sample, so samples of few pixels, as in a classifier, trade places with
  // them.
  if (s.pixels < kFewPixels && s.samples > s.pixels) {
    std::swap(s.samples, s.pixels);
    std::swap(s.sample_stride, s.pixel_stride);
    std::swap(job.targets.row_stride, job.targets.stride);
    std::swap(job.prediction_sample_stride, job.prediction_stride);
  }
  job.target_reader = ItemReader(job.targets);
  visit_floating(s.dtype,
                 [&](auto tag) { choose_way<TRT_OPS_TYPE_OF(tag)>(current_device(), job); });
}

}  // namespace

void run(const ArgmaxArgs& args) {
  Job job{args.scores};
  job.predictions = args.predictions;
  job.prediction_sample_stride = args.scores.pixels;
  job.prediction_stride = 1;
  run(job);
}

bool counts_scores(const ScoreCountArgs& args) {
  // The last condition keeps a block's counts within 32 bits.
  return args.classes <= kMaxCountedClasses &&
         (!args.per_sample || args.scores.pixels >= kFewPixels) &&
         std::max(args.scores.samples, args.scores.pixels) <= UINT32_MAX;
}

void run(const ScoreCountArgs& args) {
  const int64_t cells = args.classes * args.classes;
  zero(current_device(),
       {args.matrices, (args.per_sample ? args.scores.samples : 1) * cells * sizeof(int64_t)});
  run(Job{args.scores,
          args.targets,
          {},
          static_cast<uint32_t>(args.classes),
          args.ignored,
          args.matrices,
          args.per_sample ? cells : 0});
}

}  // namespace trt_ops::gpu

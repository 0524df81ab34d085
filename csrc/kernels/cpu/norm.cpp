// The epilogue pass and its statistics on the CPU. Both walk along rows, a block of lanes at a
// time.
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>
#include <c10/core/CPUAllocator.h>

#include <numeric>
#include <vector>

#include "kernels/cpu/vectors.h"
#include "kernels/kernels.h"

namespace trt_ops::cpu {
namespace {

constexpr int kVectors = 2;    // in a block
constexpr int kMaxBlock = 32;  // elements
constexpr int64_t kGrain = 32768;

// One thread's walk over part of a pass. A slot is a channel, but where channels are interleaved
// they repeat over more slots, so that a block may start at any channel and run on into the next
// row.
template <class T>
class Walker {
  using M = opmath_type<T>;

 public:
  explicit Walker(const NormArgs& args)
      : args_(args),
        channels_(args.channels()),
        period_(at::round_up<int64_t>(kMaxBlock, channels_)),
        slots_(args.interleaved ? period_ + kMaxBlock : channels_),
        joins_rows_(args.interleaved && args.rows_adjoin()),
        pitch_(at::round_up<int64_t>(slots_, kMaxBlock)),
        memory_(c10::GetCPUAllocator()->allocate(4 * pitch_ * sizeof(M))),
        table_(static_cast<M*>(memory_.get())) {}

  int64_t slots() const { return slots_; }

  // Calls `use(vectors, values, repeated, slot, out)` for a sample's elements [begin, end), with a
  // vector or a scalar. Its first `repeated` lanes, if that is positive, were in an earlier call.
  template <class Use>
  void walk(int64_t sample, int64_t begin, int64_t end, Use use) {
    tabulate(args_.epilogue.varies_by_sample() ? sample : 0);
    with_widest_vectors([&](auto vectors) {
      const NormArgs args = args_;  // a copy, which no store can change
      int64_t row = begin / args.columns, column = begin % args.columns;
      for (int64_t length; begin < end; begin += length, ++row, column = 0) {
        length = joins_rows_ ? end - begin : std::min(end - begin, args.columns - column);
        const Run run{args.x.at<T>(sample, row, column), args.residual.at<T>(sample, row, column),
                      args.out.at<T>(sample, row, column), length, args.interleaved ? column : row};
        if (length < kVectors * vectors.template kWidth<T>) {
          walk_scalars(vectors, args, run, use);
        } else if (args.interleaved && channels_ > 1) {
          walk_blocks<true>(vectors, args, run, use);
        } else {
          walk_blocks<false>(vectors, args, run, use);
        }
      }
    });
  }

 private:
  struct Run {
    T *x, *residual, *out;
    int64_t length, slot;
  };

  void tabulate(int64_t sample) {
    if (std::exchange(tabulated_, sample) == sample) return;
    with_best_isa([&, epilogue = args_.epilogue](auto) {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        const Coefficients<M> c = epilogue.template coefficients<M>(sample, channel);
        for (int64_t slot = channel; slot < slots_; slot += channels_) {
          table_[slot] = c.offset;
          table_[pitch_ + slot] = c.gain;
          table_[2 * pitch_ + slot] = c.shift;
          table_[3 * pitch_ + slot] = c.slope;
        }
      }
    });
  }

  template <class Read>
  auto coefficients(int64_t slot, Read read) const {
    const M* const at = &table_[slot];
    return Coefficients<decltype(read(at))>{read(at), read(at + pitch_), read(at + 2 * pitch_),
                                            read(at + 3 * pitch_)};
  }

  template <class Isa, class Use>
  void walk_scalars(Isa isa, const NormArgs& args, const Run& run, Use use) const {
    for (int64_t i = 0; i < run.length; ++i) {
      const int64_t slot = args.interleaved ? run.slot + i : run.slot;
      M value[] = {run.x[i * args.x.column_stride]};
      args.epilogue.apply<M>(
          value, [&](int) { return coefficients(slot, [](const M* at) { return *at; }); },
          [&](int) -> M { return run.residual[i * args.residual.column_stride]; });
      use(isa, value[0], 0, slot, run.out + i * args.out.column_stride);
    }
  }

  // The last block overlaps the one before it. It is computed first, since `out` may be `x`.
  template <bool Interleaved, class Isa, class Use>
  void walk_blocks(Isa isa, const NormArgs& args, const Run& run, Use use) const {
    using Vector = typename Isa::template Vector<T>;
    constexpr int kWidth = Isa::template kWidth<T>, kBlock = kVectors * kWidth;
    const auto of_row = coefficients(run.slot, [](const M* at) { return *at - Vector{}; });
    const auto compute = [&](Vector(&values)[kVectors], int64_t first, int64_t slot) {
      const auto load = [&](const T* data, int64_t stride, int v) {
        return Isa::load(data + (first + v * kWidth) * stride, stride);
      };
      for (int v = 0; v < kVectors; ++v) values[v] = load(run.x, args.x.column_stride, v);
      const auto channel = [&](int v) {
        return Interleaved
                   ? coefficients(slot + v * kWidth, [](const M* at) { return Isa::load(at); })
                   : of_row;
      };
      args.epilogue.apply<M>(values, channel, [&](int v) {
        return load(run.residual, args.residual.column_stride, v);
      });
    };
    const auto deliver = [&](const Vector(&values)[kVectors], int64_t first, int64_t slot,
                             int repeated) {
      for (int v = 0; v < kVectors; ++v) {
        use(isa, values[v], repeated - v * kWidth, Interleaved ? slot + v * kWidth : slot,
            run.out + (first + v * kWidth) * args.out.column_stride);
      }
    };
    const int64_t last = run.length - kBlock,
                  last_slot = Interleaved ? (run.slot + last) % period_ : run.slot;
    Vector values[kVectors], last_values[kVectors];
    compute(last_values, last, last_slot);
    int64_t first = 0;
    for (int64_t slot = run.slot; first < last; first += kBlock) {
      compute(values, first, slot);
      deliver(values, first, slot, 0);
      if (Interleaved && (slot += kBlock) >= period_) slot -= period_;
    }
    deliver(last_values, last, last_slot, first - last);
  }

  const NormArgs& args_;
  const int64_t channels_, period_, slots_;
  const bool joins_rows_;
  const int64_t pitch_;
  const c10::DataPtr memory_;
  M* const table_;  // an aligned array for each coefficient
  int64_t tabulated_ = -1;
};

template <class T>
void transform(const NormArgs& args) {
  const int64_t size = args.rows * args.columns, stride = args.out.column_stride;
  at::parallel_for(0, args.samples * size, kGrain, [&](int64_t begin, int64_t end) {
    Walker<T> walker(args);
    for (int64_t sample = begin / size; sample * size < end; ++sample) {
      const int64_t first = sample * size;
      walker.walk(sample, std::max<int64_t>(begin - first, 0), std::min(end - first, size),
                  [=](auto vectors, auto values, int, int64_t, T* out) {
                    if constexpr (std::is_floating_point_v<decltype(values)>) {
                      *out = values;
                    } else {
                      vectors.store(values, out, stride);
                    }
                  });
    }
  });
}

// Of the values and of their squares. In float64 these keep the variance of narrower values.
struct Sums {
  double first = 0, second = 0;

  void operator+=(const Sums& more) { first += more.first, second += more.second; }
};

// Copies out a vector's or a scalar's lanes, with zeros for those that were in an earlier call.
template <class M, class Values>
int unpack(Values values, int repeated, M* lanes) {
  constexpr int kWidth = sizeof(values) / sizeof(M);
  std::memcpy(lanes, &values, sizeof(values));
  if (repeated > 0) std::fill_n(lanes, std::min(repeated, kWidth), 0);
  return kWidth;
}

template <class M>
void accumulate(const M* values, int count, double* sums, double* squares) {
#pragma omp simd
  for (int i = 0; i < count; ++i) {
    const double value = values[i];
    sums[i] += value;
    squares[i] += value * value;
  }
}

template <class T>
void sum_interleaved(Walker<T>& walker, int64_t sample, int64_t begin, int64_t end,
                     const MomentsArgs& args, Sums* groups) {
  std::vector<double> first(walker.slots()), second(walker.slots());
  walker.walk(sample, begin, end, [&](auto, auto values, int repeated, int64_t slot, T*) {
    opmath_type<T> lanes[kMaxBlock];
    accumulate(lanes, unpack(values, repeated, lanes), &first[slot], &second[slot]);
  });
  const int64_t channels = args.pass.channels();
  for (int64_t slot = 0; slot < walker.slots(); ++slot)
    groups[slot % channels / (channels / args.groups)] += {first[slot], second[slot]};
}

// A piece of one group at a time goes through a buffer, so that the sums stay in registers.
template <class T>
void sum_planar(Walker<T>& walker, int64_t sample, int64_t begin, int64_t end,
                const MomentsArgs& args, Sums* groups) {
  constexpr int64_t kPiece = 2048;
  const int64_t group_size = args.pass.rows / args.groups * args.pass.columns;
  alignas(64) opmath_type<T>
      buffer[2 * kPiece + kMaxBlock];  // overlapping blocks may double a piece
  for (int64_t stop; begin < end; begin = stop) {
    const int64_t group = begin / group_size;
    stop = std::min({end, begin + kPiece, (group + 1) * group_size});
    opmath_type<T>* filled = buffer;
    walker.walk(sample, begin, stop, [&](auto, auto values, int repeated, int64_t, T*) {
      filled += unpack(values, repeated, filled);
    });
    std::fill_n(filled, kMaxBlock, 0);
    with_widest_vectors([&](auto) {
      double first[kMaxBlock] = {}, second[kMaxBlock] = {};
      for (const opmath_type<T>* block = buffer; block < filled; block += kMaxBlock)
        accumulate(block, kMaxBlock, first, second);
      groups[group] += {std::reduce(first, std::end(first)), std::reduce(second, std::end(second))};
    });
  }
}

// With `refines`, the pass subtracts the means found so far, and these are corrected.
template <class T>
void find_moments(const MomentsArgs& args, bool refines) {
  const NormArgs& pass = args.pass;
  const int64_t size = pass.rows * pass.columns;
  const int64_t parts = std::clamp<int64_t>(
      size / kGrain, 1, at::ceil_div<int64_t>(at::get_num_threads(), pass.samples));
  const int64_t share = at::ceil_div(size, parts);
  std::vector<Sums> sums(pass.samples * parts * args.groups);
  const auto sum_parts = [&](int64_t task, int64_t last) {
    for (Walker<T> walker(pass); task < last; ++task) {
      const int64_t begin = task % parts * share;
      const auto sum = pass.interleaved ? sum_interleaved<T> : sum_planar<T>;
      sum(walker, task / parts, begin, std::min(begin + share, size), args,
          &sums[task * args.groups]);
    }
  };
  at::parallel_for(0, pass.samples * parts, std::max<int64_t>(kGrain / share, 1), sum_parts);

  auto* const means = reinterpret_cast<opmath_type<T>*>(args.mean);
  auto* const vars = reinterpret_cast<opmath_type<T>*>(args.var);
  const double count = size / args.groups;
  for (int64_t i = 0; i < pass.samples * args.groups; ++i) {
    Sums total;
    for (int64_t part = 0; part < parts; ++part)
      total += sums[(i / args.groups * parts + part) * args.groups + i % args.groups];
    const double mean = total.first / count;
    means[i] = refines ? means[i] + mean : mean;
    vars[i] = std::max(total.second / count - mean * mean, 0.0);
  }
}

}  // namespace

void run(const NormArgs& args) {
  visit_floating(args.dtype, [&](auto tag) { transform<TRT_OPS_TYPE_OF(tag)>(args); });
}

void run(const MomentsArgs& args) {
  visit_floating(args.pass.dtype,
                 [&](auto tag) { find_moments<TRT_OPS_TYPE_OF(tag)>(args, /*refines=*/false); });
  if (args.pass.dtype != c10::kDouble) return;
  // Squares of float64 values have no bits to spare, so they are taken again about the mean.
  MomentsArgs centred = args;
  centred.pass.epilogue.mean = {args.mean, c10::kDouble, args.groups, 1};
  centred.pass.epilogue.channels_per_statistic = args.pass.channels() / args.groups;
  find_moments<double>(centred, /*refines=*/true);
}

}  // namespace trt_ops::cpu

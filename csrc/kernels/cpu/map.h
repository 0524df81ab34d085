// The CPU's map engine. Each thread works through blocks that fit L1. An operand that is neither a
// plain array nor one repeated value is staged into an array, so one vectorised loop serves every
// layout.
#pragma once

#include <ATen/Parallel.h>

#include <utility>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/view_walker.h"
#include "kernels/formula.h"

namespace trt_ops::cpu {

inline constexpr int64_t kMapBlockBytes = 4096;
inline constexpr int64_t kMapGrain = 32768;
inline constexpr int64_t kMinRepeats = 32;

template <class T, int64_t Block>
class StagedView {
 public:
  StagedView(const View& view, const Dims& dims, int64_t begin, int64_t end)
      : walker_(reinterpret_cast<T*>(view.data), dims, begin) {
    // An operand that soon repeats is staged once, and then read at a moving phase.
    int64_t period = 1;
    for (size_t d = 0; d + 1 < dims.size(); ++d) period *= dims[d].size;
    if (dims.back().stride != 0 || period > Block) return;
    period_ = period;
    const int64_t count = std::min(Block + period, end - begin);
    if (view.data == nullptr) {
      std::fill_n(block_, count, fill_value<T>(view));
    } else {
      with_best_isa([&](auto) { walker_.read(block_, count); });
    }
  }

  static constexpr int64_t left() { return Block; }

  const T* read(int64_t count) {
    if (period_ > 0) return block_ + std::exchange(phase_, (phase_ + count) % period_);
    return walker_.read_in_place_or_into(block_, count);
  }

  template <class Producer>
  void write(int64_t count, Producer produce) {
    T* const adjacent = walker_.take_adjacent(count);
    produce(adjacent != nullptr ? adjacent : block_);
    if (adjacent == nullptr) walker_.write(block_, count);
  }

 private:
  ViewWalker<T> walker_;
  int64_t period_ = 0, phase_ = 0;
  alignas(64) T block_[2 * Block];
};

// One value that stands for an array of it.
template <class T>
struct Splat {
  opmath_type<T> value;
  opmath_type<T> operator[](int64_t) const { return value; }
};

// An operand that keeps its value over long runs, as a channel's slope does over a plane. It needs
// no staging.
template <class T>
class RepeatedInput {
 public:
  static bool fits(const View& view, const Dims& dims) {
    return view.data == nullptr || (dims[0].stride == 0 && dims[0].size >= kMinRepeats);
  }

  RepeatedInput(const View& view, const Dims& dims, int64_t begin, int64_t end)
      : fill_(fill_value<T>(view)),
        walker_(view.data == nullptr ? &fill_ : reinterpret_cast<T*>(view.data),
                view.data == nullptr ? Dims{{end, 0}} : dims, begin) {}

  int64_t left() const { return walker_.left_in_run(); }
  Splat<T> read(int64_t count) { return {walker_.take_from_run(count)}; }

 private:
  T fill_;
  ViewWalker<T> walker_;
};

template <class Isa, class T>
std::array<float, kLanes> widened_lanes(const T* in, int64_t first) {
  std::array<float, kLanes> lanes;
  Isa::widen(in + first, lanes.data());
  return lanes;
}

template <class Isa, class T>
Splat<T> widened_lanes(Splat<T> in, int64_t) {
  return in;
}

// Each input is a pointer or a Splat. `out` may be one of them, element for element.
template <class Isa, class F, class Out, class... In>
void apply(F formula, int64_t count, Out* out, In... in) {
  int64_t done = 0;
  if constexpr (!std::is_same_v<Out, opmath_type<Out>>) {
    const auto compute = [&](const auto&... lanes) {
      float results[kLanes];
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) results[lane] = formula(lanes[lane]...);
      Isa::narrow(results, out + done);
    };
#pragma GCC unroll 4
    for (; done <= count - kLanes; done += kLanes) compute(widened_lanes<Isa>(in, done)...);
  }
#pragma GCC ivdep
#pragma GCC unroll 4
  for (int64_t i = done; i < count; ++i) out[i] = formula(in[i]...);
}

template <class F, class Out, class X, class... Others, size_t... I>
void map(const F& formula, Formula<Out, X, Others...>,
         const Traversal<1 + sizeof...(Others)>& traversal, std::index_sequence<I...>) {
  constexpr int64_t kBlock = kMapBlockBytes / sizeof(Out);
  const auto& in = traversal.in;
  const Dims out_dims = collapse(traversal.sizes, traversal.out);
  const Dims in_dims[] = {collapse(traversal.sizes, in[0]),
                          collapse(traversal.sizes, in[I + 1])...};
  at::parallel_for(0, element_count(traversal.sizes), kMapGrain, [&](int64_t begin, int64_t end) {
    StagedView<Out, kBlock> out(traversal.out, out_dims, begin, end);
    StagedView<X, kBlock> x(in[0], in_dims[0], begin, end);
    const auto work = [&](auto&&... others) {
      with_best_isa([&](auto isa) {
        for (int64_t next = begin; next < end; next += kBlock) {
          const int64_t count = std::min(kBlock, end - next);
          out.write(count, [&](Out* results) {
            const X* const xs = x.read(count);
            for (int64_t done = 0, part; done < count; done += part) {
              part = std::min({count - done, others.left()...});
              cpu::apply<decltype(isa)>(formula, part, results + done, xs + done,
                                        others.read(part)...);
            }
          });
        }
      });
    };
    if ((RepeatedInput<Others>::fits(in[I + 1], in_dims[I + 1]) && ...)) {
      return work(RepeatedInput<Others>(in[I + 1], in_dims[I + 1], begin, end)...);
    }
    work(StagedView<Others, kBlock>(in[I + 1], in_dims[I + 1], begin, end)...);
  });
}

template <class F, size_t Inputs>
void map(const F& formula, const Traversal<Inputs>& traversal) {
  map(formula, formula, traversal, std::make_index_sequence<Inputs - 1>{});
}

}  // namespace trt_ops::cpu

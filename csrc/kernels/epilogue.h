// What may follow a convolution: a bias, then a norm, a residual and an activation in some order.
// Every kernel that fuses these steps, on either device, computes them here.
#pragma once

#include <cmath>

#include "kernels/dtypes.h"
#include "kernels/leaky_relu.h"
#include "kernels/silu.h"

namespace trt_ops {

enum class Activation : int32_t { kNone, kSloped, kRelu, kRelu6, kSilu, kHardswish };
enum class Order : int32_t { kNormAddAct, kNormActAdd, kActNormAdd };

// A layer's own tensor, in any floating dtype, with a value per channel and perhaps per sample.
struct PerChannel {
  const void* data = nullptr;
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  int64_t sample_stride = 0, stride = 0;

  // Reading takes two steps, so that a GPU has the loads of all operands in flight together.
  template <class M>
  struct Fetched {
    uint32_t low, high;
    M wide;
  };

  template <class M>
  C10_HOST_DEVICE Fetched<M> fetch(int64_t sample, uint32_t channel) const {
    if (data == nullptr) return {};
    const int64_t at = sample * sample_stride + channel * stride;
    if constexpr (std::is_same_v<M, double>) {
      if (dtype == c10::ScalarType::Double) return {0, 0, static_cast<const double*>(data)[at]};
    }
    using Bits [[gnu::may_alias]] = uint16_t;
    const int second = dtype == c10::ScalarType::Float;
    const Bits* const halves = static_cast<const Bits*>(data) + (at << second);
    return {halves[0], halves[second]};
  }

  template <class M>
  C10_HOST_DEVICE M value(const Fetched<M>& fetched, M absent) const {
    using c10::ScalarType;
    if (std::is_same_v<M, double> && dtype == ScalarType::Double) return fetched.wide;
    const uint32_t low = dtype == ScalarType::Float ? fetched.low : 0;
    const float single = c10::detail::fp32_from_bits(fetched.high << 16 | low);
    const float half = c10::Half(fetched.high, c10::Half::from_bits());
    return data == nullptr ? absent : dtype == ScalarType::Half ? half : single;
  }
};

// All that the steps need to know about one channel. `M` is the type that they compute in.
template <class M>
struct alignas(std::max<size_t>(16, alignof(M))) Coefficients {
  M offset, gain, shift, slope;
};

// A number that kernels read in their own precision, without converting it.
struct Constant {
  double wide;
  float narrow;

  Constant(double value) : wide(value), narrow(value) {}

  template <class M>
  C10_HOST_DEVICE M as() const {
    if constexpr (std::is_same_v<M, double>) return wide;
    return narrow;
  }
};

struct Epilogue {
  PerChannel bias, mean, var, scale, shift, slopes;
  uint32_t channels_per_statistic = 1;  // that share an entry of `mean` and `var`
  Activation activation = Activation::kNone;
  Order order = Order::kNormAddAct;
  bool has_residual = false;
  Constant eps = 0, negative_slope = 0, alpha = 1, beta = 1;

  C10_HOST_DEVICE bool has_norm() const {
    return mean.data || var.data || scale.data || shift.data;
  }
  C10_HOST_DEVICE bool has_channel_operands() const {
    return has_norm() || bias.data || slopes.stride != 0;
  }
  C10_HOST_DEVICE bool is_empty() const {
    return !has_channel_operands() && !has_residual && activation == Activation::kNone;
  }

  bool varies_by_sample() const {
    return (bias.sample_stride | mean.sample_stride | var.sample_stride | scale.sample_stride |
            shift.sample_stride | slopes.sample_stride) != 0;
  }

  // The steps whose result a norm takes its own statistics from.
  Epilogue before_norm() const {
    Epilogue steps = *this;
    steps.mean = steps.var = steps.scale = steps.shift = {};
    steps.has_residual = false;
    if (order != Order::kActNormAdd) steps.activation = Activation::kNone;
    return steps;
  }

  // Formed anew in each launch: a cached copy would miss writes to the layers' tensors. Absent
  // terms are -0, since adding +0 would change a -0.
  template <class M>
  C10_HOST_DEVICE Coefficients<M> coefficients(int64_t sample, uint32_t channel) const {
    const uint32_t statistic =
        channels_per_statistic > 1 ? channel / channels_per_statistic : channel;
    const PerChannel::Fetched<M> fetched[] = {
        bias.fetch<M>(sample, channel),  mean.fetch<M>(sample, statistic),
        var.fetch<M>(sample, statistic), scale.fetch<M>(sample, channel),
        shift.fetch<M>(sample, channel), slopes.fetch<M>(sample, channel)};
    const M added = bias.value<M>(fetched[0], -0.0);
    const M centre = mean.value<M>(fetched[1], 0);
    const M variance = var.value<M>(fetched[2], 1);
    const M factor = scale.value<M>(fetched[3], 1);
    const M moved = shift.value<M>(fetched[4], -0.0);
    const M slope = slopes.value<M>(fetched[5], negative_slope.as<M>());
    const M gain = var.data ? factor / std::sqrt(variance + eps.as<M>()) : factor;
    if (order != Order::kActNormAdd) return {added - centre, gain, moved, slope};
    return {added, gain, mean.data ? moved - centre * gain : moved, slope};
  }

  // Transforms `values` in place. `channel(i)` gives the coefficients of the i-th, and
  // `residual(i)` its residual. They are of type `M`, or vectors of it. Branches stay outside the
  // loops.
  template <class M, class V, int N, class Channel, class Residual>
  C10_HOST_DEVICE void apply(V (&values)[N], Channel channel, Residual residual) const {
    const auto each = [&](auto step) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (int i = 0; i < N; ++i) values[i] = step(values[i], i);
    };
    const auto normalise = [&](V x, int i) { return x * channel(i).gain + channel(i).shift; };
    const auto add = [&, a = alpha.as<M>(), b = beta.as<M>()](V x, int i) {
      return a * x + b * residual(i);
    };
    // Comparisons, because min and max would drop a NaN.
    const auto relu = [](V x, int) { return x < 0 ? 0 : x; };
    const auto relu6 = [](V x, int) { return x < 0 ? 0 : x > 6 ? 6 : x; };

    each([&](V x, int i) { return x + channel(i).offset; });
    if (order != Order::kActNormAdd) each(normalise);
    if (has_residual && order == Order::kNormAddAct) each(add);
    if (activation == Activation::kSloped) {
      each([&](V x, int i) { return leaky_relu<V>(x, channel(i).slope); });
    } else if (activation == Activation::kRelu) {
      each(relu);
    } else if (activation == Activation::kSilu) {
      each([](V x, int) { return silu(x); });
    } else if (activation == Activation::kRelu6) {
      each(relu6);
    } else if (activation == Activation::kHardswish) {
      each([&](V x, int i) { return x * relu6(x + 3, i) * M(1.0 / 6); });
    }
    if (order == Order::kActNormAdd) each(normalise);
    if (has_residual && order != Order::kNormAddAct) each(add);
  }
};

}  // namespace trt_ops

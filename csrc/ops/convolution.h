// A convolution's arguments, checked, and the choice between our kernels and PyTorch's.
#pragma once

#include "ops/conv_kernels.h"

namespace trt_ops {

class Convolution {
 public:
  using Sizes = at::OptionalIntArrayRef;

  Convolution(const char* op, const Tensor& x, const Tensor& weight, Sizes stride, Sizes padding,
              Sizes dilation, bool transposed, Sizes output_padding, int64_t groups);

  c10::SymIntArrayRef shape() const { return shape_; }

  // The result of the convolution and `steps`, which is not empty.
  Tensor run(const Steps& steps, at::MemoryFormat format) const;
  void run_into(const Tensor& out, const Steps& steps) const;

 private:
  using PerAxis = c10::SmallVector<int64_t, 3>;

  PerAxis per_axis(const char* name, Sizes given, int64_t least) const;
  SymInt result_size(int64_t axis) const;
  std::optional<ConvKernels> own_kernels(bool is_tidy, const Steps& steps) const;
  at::MemoryFormat stock_format(at::MemoryFormat result) const;
  Tensor run_stock(const Steps& steps, const Tensor& out, at::MemoryFormat format) const;

  const char* op_;
  const Tensor &x_, &weight_;
  PerAxis stride_, padding_, dilation_, output_padding_;
  bool transposed_;
  int64_t groups_;
  c10::SmallVector<SymInt, 5> shape_;
};

}  // namespace trt_ops

// Runs a convolution on our own kernels, where one of them is quicker than PyTorch's.
#pragma once

#include "ops/steps.h"

namespace trt_ops {

class ConvKernels {
 public:
  // Chooses the kernel. `untidy_results` counts the result and the residual unless they `is_tidy`.
  ConvKernels(const Tensor& x, const Tensor& weight, at::IntArrayRef result, at::IntArrayRef stride,
              at::IntArrayRef padding, at::IntArrayRef dilation, int64_t groups,
              int untidy_results);

  bool are_quicker() const { return plan_.kernel != ConvKernel::kStock; }

  void run(const Tensor& out, const Steps& steps) const;

  // Whether the 2-D kernels can write it as it is.
  static bool is_tidy(const Tensor& tensor);

 private:
  void launch(const Tensor& out, const Tensor& x, const Tensor& residual,
              const Epilogue& epilogue) const;

  const Tensor &x_, &weight_;
  ConvShape shape_{};
  ConvPlan plan_;
};

// For tests and tuning: makes this thread use the kernel of that name wherever it fits, or with an
// empty name the quickest. Returns the name of the kernel that the thread chose last.
std::string force_conv_kernel(std::string name);

}  // namespace trt_ops

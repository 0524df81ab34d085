// Turns a checked tensor of scores into problems for the kernels.
#pragma once

#include "ops/device.h"

namespace trt_ops {

class ClassScores {
 public:
  // `tensor` is [samples, classes, ...], and is neither empty nor on Meta.
  explicit ClassScores(const at::Tensor& tensor);

  // The class with the highest score at each position of `shape`, as int32.
  at::Tensor argmax(c10::SymIntArrayRef shape) const;

  // Fills the int64 `matrices` without writing the predictions out. Returns false, with nothing
  // written, if the device has no kernel for that.
  bool count_in_one_pass(const at::Tensor& target, uint64_t ignored, int64_t batch_rank,
                         const at::Tensor& matrices) const;

 private:
  at::Tensor memory_;  // a copy, if one stride cannot describe a sample's pixels
  Scores scores_;
};

}  // namespace trt_ops

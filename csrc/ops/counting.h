// Turns checked tensors into a counting problem for the kernels.
#pragma once

#include "ops/device.h"

namespace trt_ops {

class Counting {
 public:
  // `weights` may be undefined. No tensor is on Meta.
  Counting(const at::Tensor& ids, const at::Tensor& weights, int64_t batch_rank);

  // Makes the ids the targets of a confusion matrix, whose cells are then the bins.
  void pair_with(const at::Tensor& predictions, uint64_t classes, uint64_t ignored);

  // The bins that the largest id needs. Waits for the device.
  int64_t bins_needed() const;

  // `out` is contiguous and not empty.
  void write(const at::Tensor& out, bool binary, bool cumulative) const;
  void add_to(const at::Tensor& out) const;

 private:
  // Describes `operand` to the kernels, and keeps the memory that they will read in `holder`.
  PerItem hold(const at::Tensor& operand, at::Tensor& holder);
  CountArgs arguments(const at::Tensor& out) const;
  void count_then_scan(const at::Tensor& out, bool binary) const;
  void sum_then_scan(const at::Tensor& out) const;

  int64_t batch_rank_;
  Extents order_;                           // in which the dimensions of every operand are read
  at::Tensor ids_, predictions_, weights_;  // undefined if absent or empty
  Items items_;
  int64_t spare_bytes_;  // of the scratch budget, before the result's size is added to it
};

}  // namespace trt_ops

// Turns checked tensors into a counting problem for the kernels.
#pragma once

#include "ops/device.h"

namespace trt_ops {

class Counting {
 public:
  // `second` holds weights, or predictions after `pair_up`, or is undefined. Neither is on Meta.
  Counting(const at::Tensor& ids, const at::Tensor& second, int64_t batch_rank);

  void pair_up(int64_t classes, std::optional<int64_t> ignored);

  // The bins that the largest id needs. Waits for the device.
  int64_t bins_needed() const;

  // `out` is contiguous and not empty.
  void write(const at::Tensor& out, bool binary, bool cumulative) const;
  void add_to(const at::Tensor& out) const;

 private:
  PerItem column(at::Tensor& tensor, const Extents& order, int64_t batch_rank);
  CountArgs arguments(const at::Tensor& out) const;
  void count_then_scan(const at::Tensor& out, bool binary) const;
  void sum_then_scan(const at::Tensor& out) const;

  at::Tensor ids_, second_;
  Items items_;
  int64_t spare_bytes_;  // of the scratch budget, before the result's size is added to it
};

}  // namespace trt_ops

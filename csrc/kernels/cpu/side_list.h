// Float64 terms that wait beside a row of float32 totals, and then join them with one rounding.
#pragma once

#include <c10/util/bit_cast.h>

#include "kernels/cpu/scratch.h"

namespace trt_ops::cpu {

class SideList {
 public:
  explicit SideList(int64_t capacity) : capacity_(capacity) {}

  int64_t room() const { return capacity_ - size_; }

  void add(uint32_t bin, double term) {
    if (C10_UNLIKELY(entries_.data() == nullptr)) allocate();
    entries_.data()[size_++] = {term, bin};
  }

  // The first entry for a bin collects the others, and meanwhile the bin's total holds that entry's
  // place in the list. A float's bits cannot pass for a place, because the entry names its bin.
  [[gnu::noinline]] void empty_into(float* totals) {
    Entry* const entries = entries_.data();
    uint32_t collectors = 0;
    for (int64_t i = 0; i < size_; ++i) {
      const auto [term, bin] = entries[i];
      const uint32_t place = c10::bit_cast<uint32_t>(totals[bin]) - 1;
      if (place < collectors && entries[place].bin == bin) {
        entries[place].term += term;
      } else {
        entries[collectors++] = {totals[bin] + term, bin};
        totals[bin] = c10::bit_cast<float>(collectors);
      }
    }
    for (uint32_t i = 0; i < collectors; ++i) totals[entries[i].bin] = entries[i].term;
    size_ = 0;
  }

 private:
  struct Entry {
    double term;
    uint32_t bin;
  };

  [[gnu::noinline]] void allocate() { entries_ = Scratch<Entry>(capacity_); }

  Scratch<Entry> entries_;
  int64_t capacity_, size_ = 0;
};

}  // namespace trt_ops::cpu

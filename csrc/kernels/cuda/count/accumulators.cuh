// An accumulator says what a bin holds: a `Cell` in shared memory, which starts as zero bytes, and
// a total in global memory that the cells of several blocks are flushed into.
#pragma once

#include "kernels/cuda/count/hashing.cuh"
#include "kernels/cuda/count/pooling.cuh"

namespace trt_ops::gpu {

struct Count {
  using Cell = uint32_t;
  static constexpr bool kWeighted = false;
  static constexpr bool kCellIsResult = true;

  char* totals;
  bool wide;  // totals have 64 bits, not 32

  __device__ Cell term(uint32_t, double) const { return 1; }
  __device__ static Cell combine(Cell a, Cell b) { return a + b; }
  __device__ static void add(Cell* cell, Cell value) { atomicAdd(cell, value); }

  __device__ void flush(uint32_t bin, Cell value) const {
    if (value != 0) adjust(bin, value);
  }

  __device__ void adjust(uint32_t bin, int64_t change) const {
    if (wide) {
      atomicAdd(reinterpret_cast<unsigned long long*>(totals) + bin, change);
    } else {
      atomicAdd(reinterpret_cast<uint32_t*>(totals) + bin, change);
    }
  }

  __device__ uint64_t total(uint32_t bin) const {
    return wide ? __ldcg(reinterpret_cast<unsigned long long*>(totals) + bin)
                : __ldcg(reinterpret_cast<uint32_t*>(totals) + bin);
  }

  __device__ void clear(uint32_t bin) const {
    if (wide) {
      reinterpret_cast<uint64_t*>(totals)[bin] = 0;
    } else {
      reinterpret_cast<uint32_t*>(totals)[bin] = 0;
    }
  }
};

// In float64 whatever the weights are, so that no sum stalls.
struct Sum {
  using Cell = double;
  static constexpr bool kWeighted = true;
  static constexpr bool kCellIsResult = true;

  double* totals;

  __device__ Cell term(uint32_t, double weight) const { return weight; }
  __device__ static Cell combine(Cell a, Cell b) { return a + b; }
  __device__ static void add(Cell* cell, Cell value) { atomicAdd(cell, value); }

  __device__ void flush(uint32_t bin, Cell value) const {
    if (value != 0) atomicAdd(totals + bin, value);
  }

  __device__ double total(uint32_t bin) const { return __ldcg(totals + bin); }
  __device__ void clear(uint32_t bin) const { totals[bin] = 0; }
};

// Sums for a result that is mostly zeros and narrower than float64. Totals for every bin would
// triple the memory traffic, so only the bins that need one get one, in a table that never fills.
// Each is added to the result at the end.
struct HashedSum : Sum {
  uint32_t* owners;
  int slots_log2;
  uint32_t* float32_result;  // or null

  // A bin's first term, usually its only one, goes straight to the result if that loses no bit.
  __device__ void flush(uint32_t bin, Cell value) const {
    const float narrow = value;
    const bool exact = float32_result != nullptr && narrow == value;
    if (value == 0 || (exact && atomicCAS(float32_result + bin, 0, __float_as_uint(narrow)) == 0))
      return;
    Sum::flush(find_slot(owners, bin, slots_log2), value);
  }
};

// The first pass of a deterministic sum: each bin's largest float64 exponent field.
struct Peak {
  using Cell = uint32_t;
  static constexpr bool kWeighted = true;
  static constexpr bool kCellIsResult = false;
  static constexpr Cell kNotFinite = 0x7ff;

  uint32_t* totals;

  __device__ Cell term(uint32_t, double weight) const {
    return __double2hiint(weight) >> 20 & kNotFinite;
  }
  __device__ static Cell combine(Cell a, Cell b) { return max(a, b); }
  __device__ static void add(Cell* cell, Cell value) { atomicMax(cell, value); }

  __device__ void flush(uint32_t bin, Cell value) const {
    if (value != 0) atomicMax(totals + bin, value);
  }
};

// The second pass: weights become two-limb integers scaled to their own bin's peak, and integers
// add to the same bits in any order. A limb holds `limb_bits`, leaving room for every carry.
struct FixedSum {
  struct Cell {
    unsigned long long high, low;
  };
  static constexpr bool kWeighted = true;
  static constexpr bool kCellIsResult = false;

  Cell* totals;
  const uint32_t* peaks;
  int limb_bits;

  __device__ Cell term(uint32_t bin, double weight) const {
    const uint32_t peak = peaks[bin];
    if (peak == Peak::kNotFinite) {
      // Finite weights no longer matter. The limbs count +inf and -inf, and NaN as both.
      return {!(weight < INFINITY), !(weight > -INFINITY)};
    }
    const double scaled = ldexp(weight, -unit_exponent(peak));
    const double whole = rint(scaled);
    return {static_cast<unsigned long long>(__double2ll_rn(whole)),
            static_cast<unsigned long long>(
                __double2ll_rn((scaled - whole) * static_cast<double>(1ll << limb_bits)))};
  }

  __device__ static Cell combine(Cell a, Cell b) { return {a.high + b.high, a.low + b.low}; }

  __device__ static void add(Cell* cell, Cell value) {
    if (value.high != 0) atomicAdd(&cell->high, value.high);
    if (value.low != 0) atomicAdd(&cell->low, value.low);
  }

  __device__ void flush(uint32_t bin, Cell value) const { add(totals + bin, value); }

  __device__ double total(uint32_t bin) const {
    const int64_t high = totals[bin].high, low = totals[bin].low;
    if (peaks[bin] == Peak::kNotFinite) return high && low ? NAN : high ? INFINITY : -INFINITY;
    const __int128 exact = high * (__int128{1} << limb_bits) + low;
    return ldexp(static_cast<double>(exact), unit_exponent(peaks[bin]) - limb_bits);
  }

 private:
  // One unit of the high limb is 2 to this power.
  __device__ int unit_exponent(int peak) const { return peak - 1022 - limb_bits; }
};

}  // namespace trt_ops::gpu

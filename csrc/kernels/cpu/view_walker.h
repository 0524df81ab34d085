// Walks a strided view in its logical order.
#pragma once

#include <cstring>

#include "kernels/view.h"

namespace trt_ops::cpu {

template <class T>
class ViewWalker {
 public:
  ViewWalker(T* data, const Dims& dims, int64_t index) : at_(data), dims_(dims) {
    // A second dimension lets every step treat the view as rows.
    if (dims_.size() == 1) dims_.push_back({1, 0});
    for (const Dim& dim : dims_) {
      position_.push_back(index % dim.size);
      at_ += position_.back() * dim.stride;
      index /= dim.size;
    }
  }

  // Steps over the next `count` elements and returns them, if they are adjacent in memory.
  T* take_adjacent(int64_t count) {
    if (dims_[0].stride != 1 || count > left_in_run()) return nullptr;
    return &take_from_run(count);
  }

  int64_t left_in_run() const { return dims_[0].size - position_[0]; }

  // Steps over `count` elements of the current run, and returns the first.
  T& take_from_run(int64_t count) {
    T& first = *at_;
    advance(0, count);
    return first;
  }

  void read(T* out, int64_t count) {
    walk(count, [&](const T* in, int64_t rows, int64_t width) {
      copy_rows(out, {1, width}, in, {dims_[0].stride, dims_[1].stride}, rows, width);
      out += rows * width;
    });
  }

  const T* read_in_place_or_into(T* buffer, int64_t count) {
    if (const T* adjacent = take_adjacent(count)) return adjacent;
    read(buffer, count);
    return buffer;
  }

  void write(const T* in, int64_t count) {
    walk(count, [&](T* out, int64_t rows, int64_t width) {
      copy_rows(out, {dims_[0].stride, dims_[1].stride}, in, {1, width}, rows, width);
      in += rows * width;
    });
  }

 private:
  struct Steps {
    int64_t element, row;
  };

  static constexpr int64_t kVector = 32 / sizeof(T);
  static constexpr int64_t kLongRow = 1024 / sizeof(T);

  // Whole vectors, of which the last overlaps the one before it: `source(i)` is where element i's
  // vector comes from.
  template <class Source>
  static void copy_vectors(T* out, int64_t count, Source source) {
    const auto copy = [&](int64_t i) { std::memcpy(out + i, source(i), kVector * sizeof(T)); };
#pragma GCC unroll 4
    for (int64_t i = 0; i < count - kVector; i += kVector) copy(i);
    copy(count - kVector);
  }

  static void fill(T* out, T value, int64_t count) {
    if (count < kVector) return void(std::fill_n(out, count, value));
    T vector[kVector];
    std::fill_n(vector, kVector, value);
    copy_vectors(out, count, [&](int64_t) { return vector; });
  }

  static void copy_rows(T* out, Steps to, const T* in, Steps from, int64_t rows, int64_t width) {
    const auto each_row = [&](auto copy_row) {
      for (int64_t r = 0; r < rows; ++r) copy_row(out + r * to.row, in + r * from.row);
    };
    const auto copy = [&](int64_t out_step, int64_t in_step) {
      each_row([&](T* __restrict out_row, const T* __restrict in_row) {
        for (int64_t i = 0; i < width; ++i) out_row[i * out_step] = in_row[i * in_step];
      });
    };
    constexpr int64_t kShortRow = 8;
    const bool has_vectors = to.element == 1 && from.element == 1 && width >= kVector;
    if (!has_vectors && width < kShortRow && rows > width && std::abs(from.row) <= 2 * kShortRow) {
      // Column by column, since a loop over a few elements costs more than they do.
      for (int64_t c = 0; c < width; ++c) {
#pragma GCC unroll 4
        for (int64_t r = 0; r < rows; ++r) {
          out[c * to.element + r * to.row] = in[c * from.element + r * from.row];
        }
      }
      return;
    }
    if (to.element != 1) return copy(to.element, from.element);
    // Constant steps let the compiler use vector moves and shuffles.
    if (from.element == 0)
      return each_row([&](T* row, const T* value) { fill(row, *value, width); });
    if (has_vectors && width < kLongRow) {
      return each_row([&](T* row, const T* values) {
        copy_vectors(row, width, [=](int64_t i) { return values + i; });
      });
    }
    if (from.element == 1) return copy(1, 1);
    if (from.element == 2) return copy(1, 2);
    if (from.element == -1) return copy(1, -1);
    if (width > 4 * kShortRow) return copy(1, from.element);
    // The hardware's prefetcher does not lock on to so short a row.
    each_row([&](T* __restrict out_row, const T* __restrict in_row) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < width; ++i) {
        __builtin_prefetch(in_row + i * from.element + 2 * kShortRow * from.row);
        out_row[i] = in_row[i * from.element];
      }
    });
  }

  // Hands `visit` the next `count` elements as blocks of whole rows, or parts of one row.
  template <class Visitor>
  void walk(int64_t count, Visitor visit) {
    const int64_t width = dims_[0].size;
    while (count > 0) {
      if (position_[0] > 0 || count < width) {
        const int64_t part = std::min(count, width - position_[0]);
        visit(at_, 1, part);
        advance(0, part);
        count -= part;
      } else {
        const int64_t rows = std::min(count / width, dims_[1].size - position_[1]);
        visit(at_, rows, width);
        advance(1, rows);
        count -= rows * width;
      }
    }
  }

  void advance(size_t d, int64_t steps) {
    for (; d < dims_.size(); ++d, steps = 1) {
      if (position_[d] + steps < dims_[d].size) {
        position_[d] += steps;
        at_ += steps * dims_[d].stride;
        return;
      }
      at_ -= position_[d] * dims_[d].stride;
      position_[d] = 0;
    }
  }

  T* at_;
  Dims dims_;
  Extents position_;
};

}  // namespace trt_ops::cpu

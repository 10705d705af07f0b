// Products of small dense matrices, in float32 or float64. A BLAS would copy each block of rows
// once more, and it could be called from our threads only by changing the whole process's setting.
#pragma once

#include "simd.hpp"

namespace ngm::NGM_TARGET {

// A matrix that starts as zeros, and is padded with zeros to whole tiles of the products below.
template <class Real>
class Panel {
 public:
  static constexpr size_t kColumnUnit = 2 * kLanes<Real>, kRowUnit = 4;

  Panel(size_t rows, size_t columns)
      // An odd number of cache lines keeps the rows of a tile from sharing a set of the cache.
      : stride_((round_up(columns * sizeof(Real), 64) / 64 | 1) * 64 / sizeof(Real)),
        entries_(Buffer<Real>::zeros(round_up(rows, kRowUnit) * stride_)) {}

  Real* operator[](size_t row) const { return entries_.data() + row * stride_; }

 private:
  size_t stride_;
  Buffer<Real> entries_;
};

// Calls visit(size) with `size` as a constant of the compiler's, from 1 to Most.
template <size_t Most, class Visit>
void with_constant(size_t size, Visit visit) {
  if constexpr (Most > 1) {
    if (size < Most) return with_constant<Most - 1>(size, visit);
  }
  visit(std::integral_constant<size_t, Most>{});
}

// out[i, k] += A[i] . B[k], over the first `depth` columns. `out` has A's rows and B's rows as its
// shape. With `lower`, the entries above its diagonal mean nothing.
template <class Real>
void add_inner_products(const Panel<Real>& A, const Panel<Real>& B, size_t depth, bool lower,
                        Output out) {
  // Twelve sums and four operands fill the sixteen registers.
  constexpr size_t kHeight = Panel<Real>::kRowUnit, kWidth = 3;
  const size_t cached = std::max<size_t>(1, (1 << 17) / (kWidth * depth * sizeof(Real))) * kWidth;
  for (size_t first = 0; first < out.columns; first += cached) {
    for (size_t i = 0; i < out.rows; i += kHeight) {
      const size_t end = std::min({first + cached, out.columns, lower ? i + kHeight : out.columns});
      for (size_t k = first; k < end; k += kWidth) {
        with_constant<kWidth>(end - k, [&](auto width) {
          Vector<Real> sums[kHeight][width] = {};
          for (size_t j = 0; j < depth; j += kLanes<Real>) {
            Vector<Real> right[width];
            for (size_t b = 0; b < width; ++b) right[b] = load<Real>(B[k + b] + j);
            for (size_t a = 0; a < kHeight; ++a) {
              const auto left = load<Real>(A[i + a] + j);
              for (size_t b = 0; b < width; ++b) sums[a][b] += left * right[b];
            }
          }
#pragma GCC unroll 4
          for (size_t a = 0; a < kHeight; ++a) {
            if (i + a >= out.rows) break;
            for (size_t b = 0; b < width; ++b) out.row(i + a)[k + b] += sum_lanes(sums[a][b]);
          }
        });
      }
    }
  }
}

// out[k] += the sum over i of U[i, k] A[i], on the first `columns` columns.
template <class Real>
void add_outer_products(Array<const Real> U, const Panel<Real>& A, size_t columns,
                        const Panel<Real>& out) {
  constexpr size_t kHeight = 5, kLanesOfReal = kLanes<Real>;
  for (size_t j = 0; j < columns; j += Panel<Real>::kColumnUnit) {
    for (size_t k = 0; k < U.columns; k += kHeight) {
      with_constant<kHeight>(U.columns - k, [&](auto height) {
        Vector<Real> low[height] = {}, high[height] = {};
        for (size_t i = 0; i < U.rows; ++i) {
          const auto left = load<Real>(A[i] + j), right = load<Real>(A[i] + j + kLanesOfReal);
          for (size_t a = 0; a < height; ++a) {
            low[a] += U.row(i)[k + a] * left;
            high[a] += U.row(i)[k + a] * right;
          }
        }
        for (size_t a = 0; a < height; ++a) {
          Real* sums = out[k + a] + j;
          store(sums, load<Real>(sums) + low[a]);
          store(sums + kLanesOfReal, load<Real>(sums + kLanesOfReal) + high[a]);
        }
      });
    }
  }
}

// In float32, a number this small would lead to subnormal ones, which are slow.
template <class Real>
Real rounded(double value) {
  return std::is_same_v<Real, float> && std::abs(value) < 1e-25 ? Real{} : Real(value);
}

}  // namespace ngm::NGM_TARGET

// Passes over the pattern of sparse rows. Those that take `scratch` need a 0 there for each column,
// and leave it so. Their cost then does not grow with the width.
#pragma once

#include "grams.hpp"
#include "layouts.hpp"

namespace ngm::NGM_TARGET {

template <class Visit>
void visit_sparse(const Rows& rows, Visit visit) {
  std::visit(
      [&](const auto& X) {
        if constexpr (kIsDense<std::decay_t<decltype(X)>>) {
          require(false, "this pass needs sparse rows");
        } else {
          visit(X);
        }
      },
      rows.layout);
}

template <class Matrix>
size_t count_entries(const Matrix& X, Block block) {
  size_t count = 0;
  for (size_t i = 0; i < block.count; ++i) count += X.starts[block[i] + 1] - X.starts[block[i]];
  require(count + block.count < INT32_MAX, "these rows have too many entries");
  return count;
}

// out = X diag(scales) X', without the column of ones. The entries of each column are chained as
// they are met, so that only rows that share a column are multiplied.
inline void row_gram(const Rows& rows, Input scales, Array<int32_t> scratch, Output out) {
  require(scratch.size() == rows.columns && (!scales || scales.size() >= rows.columns) &&
              out.rows == rows.count && out.columns == rows.count,
          "the shapes do not match");
  struct Link {
    int32_t row, previous;
    double value;
  };
  const Block all = rows.block(0, rows.count);
  visit_sparse(rows, [&](const auto& X) {
    const Buffer<Link> links(count_entries(X, all) + 1);
    std::fill_n(out.data, out.size(), 0.0);
    int32_t last = 0;
    for (size_t i = 0; i < all.count; ++i) {
      for_each_entry(X, all[i], [&](size_t j, double x) {
        ++last;
        links[last] = {int32_t(i), std::exchange(scratch[j], last), x};
        const double scaled = scales ? scales[j] * x : x;
        for (int32_t link = last; link; link = links[link].previous) {
          out.row(i)[links[link].row] += scaled * links[link].value;
        }
      });
    }
    for (size_t i = 0; i < all.count; ++i) {
      for_each_entry(X, all[i], [&](size_t j, double) { scratch[j] = 0; });
    }
  });
  symmetrise(out);
}

// Writes the rows as a CSR matrix of fewer columns. First come those that several rows share, which
// are listed in `shared` in the order of their second use. Then comes one column for each row,
// which holds the length of the entries that only this row has. Returns the number of shared
// columns.
inline size_t fold_columns(const Rows& rows, Array<int32_t> scratch, Array<int32_t> starts,
                           Array<int32_t> columns, Output values, Array<int64_t> shared) {
  const Block all = rows.block(0, rows.count);
  size_t count = 0;
  visit_sparse(rows, [&](const auto& X) {
    const size_t entries = count_entries(X, all);
    require(scratch.size() == rows.columns && starts.size() == rows.count + 1 &&
                std::min(columns.size(), values.size()) >= entries + rows.count &&
                shared.size() > std::min(entries / 2, rows.columns),
            "the shapes do not match");
    // A column's scratch becomes -1 at its first use, and its new place plus 1 at its second.
    // Both loops always write, and advance by a test, since a branch would often be mispredicted.
    int32_t* state = scratch.data;
    size_t found = 0, size = 0;
    for (size_t i = 0; i < all.count; ++i) {
      for_each_entry(X, all[i], [&](size_t j, double) {
        const int32_t old = state[j], is_second = old < 0;
        shared[found] = int64_t(j);
        found += is_second;
        state[j] = old - (old == 0) + is_second * int32_t(found + 1);
      });
    }
    starts[0] = 0;
    for (size_t i = 0; i < all.count; ++i) {
      double own = 0;
      for_each_entry(X, all[i], [&](size_t j, double x) {
        const int32_t place = state[j], is_own = place < 0;
        columns[size] = place - 1, values[size] = x, state[j] = place + is_own;
        own += is_own * x * x;
        size += 1 - is_own;
      });
      columns[size] = int32_t(found + i), values[size] = std::sqrt(own);
      starts[i + 1] = int32_t(++size);
    }
    for (size_t k = 0; k < found; ++k) state[shared[k]] = 0;
    count = found;
  });
  return count;
}

}  // namespace ngm::NGM_TARGET

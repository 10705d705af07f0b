// How a pass is cut into tasks, and how their results are added. Each task has rows and sums of its
// own, so the number of threads fixes the result, whichever thread runs which task.
#pragma once

#include "simd.hpp"

namespace ngm::NGM_TARGET {

// For `repeats` multiply-adds an entry, when each task must also clear and add `size` sums.
inline size_t tasks_for(const Rows& rows, size_t repeats, size_t size) {
  constexpr size_t kRowOverhead = 8, kMostSums = 1 << 25;  // The latter is 256 MB.
  const size_t work = rows.count * (rows.row_entries() + kRowOverhead) * repeats;
  const size_t worthwhile = size ? std::min(2 * work, std::max(kMostSums, 2 * size)) / size : work;
  return ngm::tasks_for(work, std::min(rows.threads, worthwhile));
}

// Calls visit(block) on one task's rows, `size` at a time.
template <class Visit>
void for_each_block(const Rows& rows, size_t task, size_t tasks, size_t size, Visit visit) {
  const auto [first, end] = share(rows.count, task, tasks);
  for (size_t start = first; start < end; start += size) {
    visit(rows.block(start, std::min(size, end - start)));
  }
}

// Calls visit(first, end) on each task's part of a vector.
template <class Visit>
void for_each_part(size_t size, size_t threads, Visit visit) {
  const size_t tasks = ngm::tasks_for(size, threads);
  run_tasks(tasks, [&](size_t task) {
    const auto [first, end] = share(size, task, tasks);
    visit(first, end);
  });
}

// One accumulator for each task. The first task's is `out` itself.
class Sums {
 public:
  Sums(Output out, size_t tasks)
      : out_(out),
        tasks_(tasks),
        stride_(round_up(out.size(), 16)),
        others_((tasks - 1) * stride_) {}

  // Each task clears its own, which also brings it into that thread's cache.
  double* start(size_t task) const {
    double* sums = task ? &others_[(task - 1) * stride_] : out_.data;
    std::fill_n(sums, out_.size(), 0.0);
    return sums;
  }

  // out = scale * (the sum over the tasks) + shift * v.
  void finish(size_t threads, double scale, const Diagonal& shift = {}, Input v = {}) const {
    require(!shift.entries || shift.entries.size() == out_.size(), "the shift has a wrong size");
    require(!v || v.size() == out_.size(), "the shifted vector has a wrong size");
    for_each_part(out_.size(), threads, [&](size_t first, size_t end) {
      constexpr size_t kTile = 1024;
      double* out = out_.data;
      const double factor = scale, constant = shift.constant;
      for (size_t start = first; start < end; start += kTile) {
        const size_t stop = std::min(end, start + kTile);
        for (size_t task = 1; task < tasks_; ++task) {
          const double* sums = &others_[(task - 1) * stride_];
          for (size_t j = start; j < stop; ++j) out[j] += sums[j];
        }
        for (size_t j = start; j < stop; ++j) out[j] *= factor;
        if (v && shift.entries) {
          for (size_t j = start; j < stop; ++j) out[j] += shift.entries[j] * v[j];
        } else if (v && constant) {
          for (size_t j = start; j < stop; ++j) out[j] += constant * v[j];
        }
      }
    });
  }

 private:
  Output out_;
  size_t tasks_, stride_;
  Buffer<double> others_;
};

// On wide data, the next two operations on vectors of parameters rival a pass in cost.

// y = a x + b y.
inline void combine(double a, Input x, double b, Output y, size_t threads) {
  require(x.size() == y.size(), "the vectors differ in size");
  for_each_part(y.size(), threads, [=](size_t first, size_t end) {
    for (size_t j = first; j < end; ++j) y[j] = a * x[j] + b * y[j];
  });
}

inline double dot(Input x, Input y, size_t threads) {
  require(x.size() == y.size(), "the vectors differ in size");
  std::vector<double> totals(ngm::tasks_for(x.size(), threads));
  run_tasks(totals.size(), [&](size_t task) {
    const auto [first, end] = share(x.size(), task, totals.size());
    totals[task] = inner_product(x.data + first, y.data + first, end - first);
  });
  return sum(totals.data(), totals.size());
}

}  // namespace ngm::NGM_TARGET

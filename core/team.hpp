// The threads that share a pass.
#pragma once

#include "arrays.hpp"

namespace ngm {

// Calls task(0), ..., task(count - 1), on several threads if they are free, and rethrows a task's
// exception. No result may depend on which thread runs which task.
void run_tasks(size_t count, const std::function<void(size_t)>& task);

// How many tasks this process's workers have run, as opposed to the calling threads.
size_t tasks_run_by_workers();

// Task `task` of `tasks` takes the items from the first number up to the second.
inline std::pair<size_t, size_t> share(size_t items, size_t task, size_t tasks) {
  return {items * task / tasks, items * (task + 1) / tasks};
}

// How many tasks `work` multiply-adds are worth. Handing one over costs about a microsecond.
inline size_t tasks_for(size_t work, size_t threads) {
  constexpr size_t kLeastWork = 20'000;
  return std::clamp<size_t>(work / kLeastWork, 1, std::max<size_t>(threads, 1));
}

}  // namespace ngm

// Checks the team without Python, so that it can run under the thread sanitizer and under qemu.
#include <atomic>
#include <chrono>
#include <thread>

#include "expect.hpp"
#include "team.hpp"

namespace {

using namespace std::chrono_literals;

// No task returns before all have begun, which needs a thread for each. The limit only ends a hang.
void meet(size_t count, const std::function<void(size_t)>& then = [](size_t) {}) {
  std::atomic<size_t> arrived{0};
  const auto limit = std::chrono::steady_clock::now() + 60s;
  ngm::run_tasks(count, [&](size_t task) {
    for (++arrived; arrived < count; std::this_thread::yield()) {
      expect(std::chrono::steady_clock::now() < limit, "the tasks run at the same time");
    }
    then(task);
  });
}

void workers_come_whether_they_spin_or_sleep() {
  for (const auto pause : {0us, 0us, 150us, 200us, 250us, 5000us}) {
    for (size_t count = 1; count <= 5; ++count) {
      std::this_thread::sleep_for(pause);
      const size_t before = ngm::tasks_run_by_workers();
      meet(count);
      expect(ngm::tasks_run_by_workers() == before + count - 1, "the workers' tasks are counted");
    }
  }
}

void the_caller_waits_for_a_slow_worker() {
  bool finished = false;
  meet(2, [&](size_t task) {
    if (task == 0) return;
    std::this_thread::sleep_for(20ms);
    finished = true;
  });
  expect(finished, "the caller waits for its workers");
}

void an_exception_reaches_the_caller_once() {
  for (size_t thrower = 0; thrower < 3; ++thrower) {
    size_t caught = 3;
    try {
      meet(3, [&](size_t task) {
        if (task == thrower) throw task;
      });
    } catch (size_t task) {
      caught = task;
    }
    expect(caught == thrower, "a task's exception is rethrown");
    meet(3);
  }
}

// The counts are plain numbers, so the sanitizer sees any task that is not ordered with its caller.
void each_task_runs_once() {
  for (size_t round = 0; round < 3000; ++round) {
    std::vector<int> runs(1 + round % 6), inner(runs.size() * 2);
    ngm::run_tasks(runs.size(), [&](size_t task) {
      ++runs[task];
      ngm::run_tasks(2, [&](size_t part) { ++inner[2 * task + part]; });
      if (round % 50 == 0) std::this_thread::yield();
    });
    for (const int count : runs) expect(count == 1, "each task runs once");
    for (const int count : inner) expect(count == 1, "each task of a task runs once");
  }
}

}  // namespace

int main() {
  workers_come_whether_they_spin_or_sleep();
  the_caller_waits_for_a_slow_worker();
  an_exception_reaches_the_caller_once();
  each_task_runs_once();
  std::thread callers[3];
  for (auto& caller : callers) caller = std::thread(each_task_runs_once);
  for (auto& caller : callers) caller.join();
  meet(6);
  std::puts("The team passes.");
}

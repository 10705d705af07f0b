// OpenMP waits for every thread at the end of every loop, so on a busy machine each pass loses a
// time slice. Here the caller offers task k to worker k, runs task 0, and then takes back whatever
// no worker has begun. A worker that is asleep, was displaced or never started delays nothing.
#include "team.hpp"

#include <pthread.h>
#include <signal.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace ngm {
namespace {

// This outlasts the Python between two passes of an iteration. Waking a sleeper takes longer.
constexpr std::chrono::microseconds kSpin{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

enum class State { kIdle, kOffered, kRunning };

// Where the caller and one worker meet.
class alignas(128) Mailbox {
 public:
  const std::function<void(size_t)>* task = nullptr;
  std::exception_ptr failure;

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void announce(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    // A sleeper holds the mutex from its last look at the state until it waits.
    {
      std::lock_guard lock(mutex_);
    }
    changed_.notify_all();
  }

  void await(State state) {
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    do {
      for (int spin = 0; spin < 32; ++spin, relax()) {
        if (state_ == state) return;
      }
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    // Any wake-up ends the wait, so that a worker that missed one offer spins for the next.
    if (state_ != state) changed_.wait(lock);
    --sleepers_;
  }

  bool is(State state) const { return state_ == state; }

  void run(size_t index) {
    try {
      (*task)(index);
    } catch (...) {
      failure = std::current_exception();
    }
  }

 private:
  std::atomic<State> state_{State::kIdle};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
};

std::atomic<size_t> run_by_workers{0};

[[noreturn]] void work(Mailbox* mailbox, size_t index) {
  sigset_t all;  // Ctrl-C is for Python's own threads.
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (;;) {
    mailbox->await(State::kOffered);
    if (!mailbox->change(State::kOffered, State::kRunning)) continue;
    mailbox->run(index);
    ++run_by_workers;
    mailbox->announce(State::kIdle);
  }
}

// The team is never destroyed, because its workers sleep on it until the process ends.
// Only the thread that has set `busy` touches these two.
std::deque<Mailbox>* team = nullptr;
std::atomic<bool> busy{false};

// The child of a fork has none of the workers, and their mutexes may be held. It starts anew.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  team = nullptr;
  busy = false;
});

void hire(size_t count) {
  if (!team) team = new std::deque<Mailbox>(1);  // Mailbox 0 is the caller's.
  while (team->size() < count) {
    Mailbox& mailbox = team->emplace_back();
    try {
      std::thread(work, &mailbox, team->size() - 1).detach();
    } catch (const std::system_error&) {
      // The system has no thread to give. The caller will take back this mailbox's tasks.
    }
  }
}

}  // namespace

void run_tasks(size_t count, const std::function<void(size_t)>& task) {
  if (count == 1 || busy.exchange(true)) {  // A caller that finds the team busy works alone.
    for (size_t index = 0; index < count; ++index) task(index);
    return;
  }
  struct Release {
    ~Release() { busy = false; }
  } release;
  hire(count);
  auto& mailboxes = *team;
  for (size_t index = 0; index < count; ++index) {
    mailboxes[index].task = &task;
    mailboxes[index].announce(State::kOffered);
  }
  for (size_t index = 0; index < count; ++index) {
    if (mailboxes[index].change(State::kOffered, State::kIdle)) mailboxes[index].run(index);
  }
  std::exception_ptr failure;
  for (size_t index = 0; index < count; ++index) {
    while (!mailboxes[index].is(State::kIdle)) mailboxes[index].await(State::kIdle);
    if (auto found = std::exchange(mailboxes[index].failure, nullptr)) failure = found;
  }
  if (failure) std::rethrow_exception(failure);
}

size_t tasks_run_by_workers() { return run_by_workers; }

}  // namespace ngm

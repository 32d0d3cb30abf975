// Threads that start and end within a call. There is no pool for a fork to break.
#pragma once

#include <future>
#include <vector>

#include "threads/interrupt.hpp"

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#endif

namespace echocast {

class Helpers {
 public:
  // Starts work(1) to work(count), or as many of them as the system allows.
  template <class Work>
  Helpers(int count, const Work& work) {
    threads_.reserve(count);
    results_.reserve(count);
    try {
      for (int rank = 1; rank <= count; ++rank) {
        std::packaged_task<void(int)> task(work);
        auto result = task.get_future();
        move_off_this_core(threads_.emplace_back(std::move(task), rank));
        results_.push_back(std::move(result));
      }
    } catch (const std::exception&) {
      // The threads that did start share all of the work.
    }
  }

  ~Helpers() {
    for (auto& thread : threads_) thread.join();
  }

  int size() const { return static_cast<int>(threads_.size()); }

  // Waits for all, still answering an interrupt, and rethrows what any of them threw.
  void finish(Interrupt& interrupt) {
    for (auto& result : results_) {
      while (result.wait_for(Interrupt::period / 3) != std::future_status::ready) {
        interrupt.requested();
      }
      result.get();
    }
  }

 private:
  // Linux may queue a new thread behind its parent for milliseconds while another core is idle.
  static void move_off_this_core([[maybe_unused]] std::thread& thread) {
#ifdef __linux__
    cpu_set_t allowed;
    const int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others) == 0) {
      pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
    }
#endif
  }

  std::vector<std::thread> threads_;
  std::vector<std::future<void>> results_;
};

}  // namespace echocast

// Independent jobs on several threads.
#pragma once

#include <algorithm>
#include <cstddef>

#include "threads/helpers.hpp"

namespace echocast {

// Calls run(0) to run(jobs - 1), each started in that order. An interrupt skips those not started.
template <class Job>
void parallel_for(std::ptrdiff_t jobs, int threads, Interrupt& interrupt, const Job& run) {
  if (jobs <= 0) return;
  std::atomic<std::ptrdiff_t> next{0};
  const auto work = [&](int) {
    for (std::ptrdiff_t job; (job = next++) < jobs && !interrupt.requested();) run(job);
  };
  Helpers helpers(static_cast<int>(std::min<std::ptrdiff_t>(threads, jobs)) - 1, work);
  work(0);
  helpers.finish(interrupt);
}

}  // namespace echocast

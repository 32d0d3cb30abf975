// Lets long work notice Ctrl-C without knowing about Python.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

namespace echocast {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

class Interrupt {
 public:
  static constexpr std::chrono::milliseconds period{30};

  Interrupt() = default;
  // `ask` says whether to stop. Only the constructing thread calls it, at most once a period.
  explicit Interrupt(std::function<bool()> ask) : ask_(std::move(ask)) {}

  bool requested() {
    if (ask_ && !stopped() && std::this_thread::get_id() == owner_) {
      const auto now = Clock::now();
      if (next_ask_ == Clock::time_point{}) next_ask_ = now + period;
      if (now >= next_ask_) {
        stopped_ = ask_();
        next_ask_ = Clock::now() + period;
      }
    }
    return stopped();
  }

  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

 private:
  std::function<bool()> ask_;
  const std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_ask_;
  std::atomic<bool> stopped_{false};
};

}  // namespace echocast

// Threads that take each step of one loop together.
#pragma once

#include "simd/layout.hpp"
#include "threads/helpers.hpp"

namespace echocast {

// A worker without a team.
struct Soloist {
  Index end;

  static constexpr bool leads() { return true; }
  static SlotRange share(Index count) { return {0, count}; }
  bool finish(Index step) const { return step + 1 < end; }
};

// Works on steps for at most an interrupt period. It stops as soon as it falls behind the pace of
// one thread, as it does when other work holds a core.
class Team {
 public:
  struct Plan {
    Index begin, end;
    Seconds solo_pace;
  };

  struct Worker {
    Team& team;
    int rank, size;
    Index steps_to_look = 0;

    bool leads() const { return rank == 0; }

    SlotRange share(Index count) const { return {count * rank / size, count * (rank + 1) / size}; }

    // Waits until all have done their share of the step, and says whether another follows.
    bool finish(Index step) {
      if (leads() && --steps_to_look < 0) {
        team.look_at_clock(step);
        steps_to_look = team.steps_per_look_;
      }
      team.finished_[rank].step.store(step, std::memory_order_release);
      for (int other = 0; other < size; ++other) {
        const auto& finished = team.finished_[other].step;
        wait_until([&] { return finished.load(std::memory_order_acquire) >= step; });
      }
      return step + 1 < team.end_.load(std::memory_order_relaxed);
    }
  };

  explicit Team(int size) : finished_(size) {}

  // Starting threads takes a while, so the caller goes on alone: `warm_up(all_ready)` works until
  // all_ready() holds, or until it gives up, and returns what is left to do.
  // Neither function may throw: the others would wait for ever.
  template <class WarmUp, class Work>
  void run(const WarmUp& warm_up, const Work& work) {
    std::atomic<int> ready{0}, size{0};
    const auto join = [&](int rank) {
      ++ready;
      wait_until([&] { return size.load() > 0; });
      Worker worker{*this, rank, size.load()};
      if (plan_.begin < plan_.end) work(worker, plan_.begin);
    };
    const Helpers helpers(static_cast<int>(finished_.size()) - 1, join);
    plan_ = warm_up([&] { return ready.load() == helpers.size(); });
    steps_per_look_ = static_cast<Index>(Seconds(20e-6) / (plan_.solo_pace + Seconds(1e-7))) + 1;
    end_ = plan_.end;
    began_ = Clock::now();
    size = helpers.size() + 1;
    join(0);
  }

  // How much longer than one thread the team took, if it did.
  Seconds time_lost() const { return std::max(lateness(end_), Seconds(0)); }

 private:
  struct alignas(128) Progress {
    std::atomic<Index> step{-1};
  };

  template <class Condition>
  static void wait_until(const Condition& holds) {
    for (int spins = 0; !holds();) {
      if (spins < 4000) {
        ++spins;
      } else {
        std::this_thread::yield();
      }
    }
  }

  Seconds lateness(Index step) const {
    return Clock::now() - began_ - plan_.solo_pace * static_cast<double>(step - plan_.begin);
  }

  void look_at_clock(Index step) {
    // Lets the caches fill, and forgives a timer tick.
    const Seconds slack = Seconds(100e-6) + 2 * plan_.solo_pace;
    if (lateness(step + 1) > slack || Clock::now() - began_ > Interrupt::period) {
      end_.store(step + 1, std::memory_order_relaxed);
    }
  }

  std::vector<Progress> finished_;
  Plan plan_{};
  std::atomic<Index> end_{0};
  Index steps_per_look_ = 1;
  Clock::time_point began_;
};

}  // namespace echocast

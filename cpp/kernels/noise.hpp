// Gaussian noise that is a function of a member's key, the step and the column. It has no state, so
// neither threads nor the cuts of a run nor the other members can change it.
#pragma once

#include "kernels/random.hpp"
#include "simd/view.hpp"

namespace echocast {

// Steele, Lea and Flood's generator, which takes no time to seed.
struct SplitMix64 {
  static constexpr std::uint64_t stride = 0x9e3779b97f4a7c15;
  std::uint64_t counter;

  explicit SplitMix64(std::uint64_t seed) : counter(seed) {}

  std::uint64_t operator()() {
    std::uint64_t bits = counter += stride;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
};

struct Noise {
  View<const double, 1> sizes;       // the standard deviation on each normalised column
  View<const std::int64_t, 1> keys;  // of each member
  Index first_step;                  // the steps taken before this run

  Draws<SplitMix64> draws(Index member, Index step) const {
    const std::uint64_t key = keys(member), steps = first_step + step;
    return Draws<SplitMix64>(SplitMix64(key + steps * SplitMix64::stride)());
  }
};

}  // namespace echocast

// Gaussian noise that is a function of a member's key, the step and the column. It has no state, so
// neither threads nor the cuts of a run nor the other members can change it.
#pragma once

#include "kernels/random.hpp"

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

inline Draws<SplitMix64> noise_of_step(std::uint64_t key, std::uint64_t step) {
  return Draws<SplitMix64>(SplitMix64(key + step * SplitMix64::stride)());
}

}  // namespace echocast

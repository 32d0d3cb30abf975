// Draws that are the same on every platform. The standard fixes mt19937_64, but not distributions.
#pragma once

#include <cstdint>
#include <random>

namespace echocast {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  // Uniform on 0 to count - 1. Rejecting the lowest 2^64 mod count values removes the bias.
  std::uint64_t below(std::uint64_t count) {
    for (;;) {
      const std::uint64_t bits = engine_();
      if (bits >= count || bits >= (0 - count) % count) return bits % count;
    }
  }

  double sign() { return engine_() >> 63 ? -1.0 : 1.0; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace echocast

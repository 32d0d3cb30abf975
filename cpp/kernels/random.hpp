// Draws that are the same on every platform. The standard fixes mt19937_64, but not distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <utility>

namespace echocast {

template <class Engine>
class Draws {
 public:
  explicit Draws(std::uint64_t seed) : engine_(seed) {}

  // Uniform on 0 to count - 1. Rejecting the lowest 2^64 mod count values removes the bias.
  std::uint64_t below(std::uint64_t count) {
    for (;;) {
      const std::uint64_t bits = engine_();
      if (bits >= count || bits >= (0 - count) % count) return bits % count;
    }
  }

  double sign() { return engine_() >> 63 ? -1.0 : 1.0; }

  // Marsaglia's polar method. Platforms can differ in the last bit of the logarithm.
  double normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    for (;;) {
      const double x = symmetric(), y = symmetric(), radius2 = x * x + y * y;
      if (radius2 >= 1 || x == 0) continue;
      const double stretch = std::sqrt(-2 * std::log(radius2) / radius2);
      spare_ = y * stretch;
      return x * stretch;
    }
  }

 private:
  double symmetric() { return static_cast<double>(engine_() >> 11) * 0x1p-52 - 1; }

  std::optional<double> spare_;
  Engine engine_;
};

using Random = Draws<std::mt19937_64>;

}  // namespace echocast

// Two packets that are worked on as one vector. A weight that is one packet serves both.
#pragma once

#include "simd/packet.hpp"

namespace echocast {

template <class Half>
struct Pair {
  Half low, high;

  Pair() = default;
  EIGEN_ALWAYS_INLINE Pair(Half both) : low(both), high(both) {}
  EIGEN_ALWAYS_INLINE Pair(Half first, Half second) : low(first), high(second) {}

  friend EIGEN_ALWAYS_INLINE Pair padd(const Pair& a, const Pair& b) {
    return {padd(a.low, b.low), padd(a.high, b.high)};
  }
  friend EIGEN_ALWAYS_INLINE Pair psub(const Pair& a, const Pair& b) {
    return {psub(a.low, b.low), psub(a.high, b.high)};
  }
  friend EIGEN_ALWAYS_INLINE Pair pmul(const Pair& a, const Pair& b) {
    return {pmul(a.low, b.low), pmul(a.high, b.high)};
  }
  friend EIGEN_ALWAYS_INLINE Pair pmadd(const Pair& a, const Pair& b, const Pair& c) {
    return {pmadd(a.low, b.low, c.low), pmadd(a.high, b.high, c.high)};
  }
};

}  // namespace echocast

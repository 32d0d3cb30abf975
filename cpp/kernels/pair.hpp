// Two packets that are worked on as one vector, and that share each weight.
#pragma once

#include "kernels/simd.hpp"

namespace echocast {

template <class Half>
struct Pair {
  Half low, high;

  Pair() = default;
  EIGEN_ALWAYS_INLINE Pair(Half both) : low(both), high(both) {}
  EIGEN_ALWAYS_INLINE Pair(Half first, Half second) : low(first), high(second) {}
};

template <class Half>
EIGEN_ALWAYS_INLINE Pair<Half> padd(const Pair<Half>& a, const Pair<Half>& b) {
  return {padd(a.low, b.low), padd(a.high, b.high)};
}

template <class Half>
EIGEN_ALWAYS_INLINE Pair<Half> psub(const Pair<Half>& a, const Pair<Half>& b) {
  return {psub(a.low, b.low), psub(a.high, b.high)};
}

template <class Half>
EIGEN_ALWAYS_INLINE Pair<Half> pmul(const Half& weight, const Pair<Half>& a) {
  return {pmul(weight, a.low), pmul(weight, a.high)};
}

template <class Half>
EIGEN_ALWAYS_INLINE Pair<Half> pmadd(const Half& weight, const Pair<Half>& a, const Pair<Half>& b) {
  return {pmadd(weight, a.low, b.low), pmadd(weight, a.high, b.high)};
}

}  // namespace echocast

// tanh of several packets in place. Their work overlaps, which hides its latency.
#pragma once

#include "simd/pair.hpp"

namespace echocast {

template <int count>
EIGEN_ALWAYS_INLINE void tanh_in_place(Packet<float>* x) {
  for (int p = 0; p < count; ++p) {
    // Eigen's approximation can pass 1 by a few units in the last place.
    x[p] = pmax(pmin(Eigen::internal::ptanh(x[p]), splat(1.0f)), splat(-1.0f));
  }
}

// Needs 9 multiplications where Eigen's float64 tanh needs 20; the relative error is under 1e-15.
//
// Write exp(2x) = 2^k * 2^f with k an integer and |f| <= 1/2, and 2^f = (E + O) / (E - O) with E
// even and O odd in f (a rational fit at Chebyshev nodes). With m = (2^k - 1) / 2,
//     tanh x = (m (E + O) + O) / (m (E + O) + E),
// which is O / E for small x, so nothing cancels there.
template <int count>
EIGEN_ALWAYS_INLINE void tanh_in_place(Packet<double>* x) {
  using Eigen::internal::preinterpret;
  using Real = Packet<double>;
  using Bits = Packet<std::int64_t>;
  // Up to 18, m is exact and so the result stays within [-1, 1].
  const Real limit = splat(18.0), negative_limit = splat(-18.0);
  const Real two_over_ln2 = splat(2.8853900817779268);
  // Adding 1.5 * 2^52 rounds to an integer; 1022 makes its low bits the exponent of 2^(k-1).
  const Real rounder = splat(6755399441055744.0 + 1022);

  Real rounded[count], f[count];
  for (int p = 0; p < count; ++p) x[p] = pmax(pmin(x[p], limit), negative_limit);
  for (int p = 0; p < count; ++p) rounded[p] = pmadd(x[p], two_over_ln2, rounder);
  for (int p = 0; p < count; ++p) f[p] = pmsub(x[p], two_over_ln2, psub(rounded[p], rounder));
  // From here one packet at a time, as side by side they would not fit in 16 registers.
  for (int p = 0; p < count; ++p) {
    const Real f2 = pmul(f[p], f[p]);
    const Real inner = pmadd(f2, splat(0.023094399453830353), splat(20.2016706494636));
    const Real odd = pmul(pmadd(inner, f2, splat(1513.860750670445)), f[p]);
    const Real even = pmadd(padd(f2, splat(233.1777519752325)), f2, splat(4368.078795177389));
    const Bits exponent = Eigen::internal::plogical_shift_left<52>(preinterpret<Bits>(rounded[p]));
    const Real m = psub(preinterpret<Real>(exponent), splat(0.5));
    const Real sum = padd(even, odd);
    x[p] = pdiv(pmadd(m, sum, odd), pmadd(m, sum, even));
  }
}

template <int count, class Half>
EIGEN_ALWAYS_INLINE void tanh_in_place(Pair<Half>* x) {
  Half low[count], high[count];
  for (int p = 0; p < count; ++p) low[p] = x[p].low, high[p] = x[p].high;
  tanh_in_place<count>(low);
  tanh_in_place<count>(high);
  for (int p = 0; p < count; ++p) x[p] = {low[p], high[p]};
}

}  // namespace echocast

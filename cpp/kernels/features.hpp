// The feature maps, on arrays of cells (layout.hpp). With a `base`, each gives the derivative at
// that point, applied to the values.
#pragma once

#include "simd/layout.hpp"

namespace echocast {

// The state, with the slots squared in which is_odd is 1.
template <class Layout, class Scalar>
EIGEN_DONT_INLINE void square_odd_units(SlotRange range, const Scalar* is_odd, const Scalar* state,
                                        const Scalar* base, Scalar* features) {
  const Scalar* other = base ? base : state;
  const auto factor = splat(Scalar(base ? 2 : 1)), one = splat(Scalar(1));
  for (Index slot = range.begin; slot < range.end; slot += packet_size<Scalar> / Layout::passes) {
    const Index cell = slot * Layout::members;
    const auto odd = Layout::weights(is_odd + slot);
    const auto gain = pmadd(pmul(odd, factor), Layout::load(other + cell), psub(one, odd));
    Layout::store(features + cell, pmul(gain, Layout::load(state + cell)));
  }
}

// u_i u_j for i <= j, with j running fastest.
template <int lanes, class Scalar>
EIGEN_DONT_INLINE void multiply_inputs(Index count, const Scalar* inputs, const Scalar* base,
                                       Scalar* products) {
  using Cell = Eigen::Array<Scalar, lanes, 1>;
  const auto cell = [](const Scalar* cells, Index at) { return Cell::Map(cells + at * lanes); };
  for (Index i = 0; i < count; ++i) {
    const Cell first = cell(inputs, i);
    for (Index j = i; j < count; ++j, products += lanes) {
      if (base) {
        Cell::Map(products) = first * cell(base, j) + cell(base, i) * cell(inputs, j);
      } else {
        Cell::Map(products) = first * cell(inputs, j);
      }
    }
  }
}

}  // namespace echocast

// The step equation, for every scalar type, layout and recurrence.
#pragma once

#include "kernels/network.hpp"
#include "kernels/tanh.hpp"

namespace echocast {

// The usual units. Others, such as a calibration's or a tangent loop's, take their place here.
struct TanhUnits {
  template <class Tile, class Values>
  EIGEN_ALWAYS_INLINE void weigh_recurrent(Tile, Values*) const {}

  template <class Tile, class Values>
  EIGEN_ALWAYS_INLINE void activate(Tile, Values* values) const {
    tanh_in_place<Tile::count>(values);
  }
};

// Over a range of slots, after Recurrence::project(state, scratch):
//     next = (1 - leak) state + leak activate(weigh_recurrent(W state + bias) + Win inputs)
//     partial += Wout^T next, unless partial is null
// All are arrays of cells (layout.hpp), and none overlaps another.
template <class Layout, class Scalar, class Units = TanhUnits>
void leaky_step(const Network<Scalar>& network, SlotRange range, const Scalar* inputs,
                const Scalar* state, const Scalar* scratch, Scalar* next, Scalar* partial,
                Units&& units = {}) {
  const Scalar leak = network.leak;
  const bool leaking = leak != 1;
  const auto finish = [=, &network, &units](auto tile, auto* values) ECHOCAST_INLINE_LAMBDA {
    units.weigh_recurrent(tile, values);
    network.input_weights.add_product(tile, inputs, values);
    units.activate(tile, values);
    if (leaking) {
      for (int p = 0; p < tile.count; ++p) {
        const auto previous = tile.load(state, p);
        values[p] = pmadd(splat(leak), psub(values[p], previous), previous);
      }
    }
    tile.store(next, values);
    if (partial) network.state_readout.add_transposed_product(tile, values, partial);
  };
  network.recurrence->template multiply<Layout>(range, {state, network.bias.data(), scratch},
                                                finish);
}

}  // namespace echocast

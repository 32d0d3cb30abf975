// The step equation, for every scalar type, layout and recurrence.
#pragma once

#include "kernels/network.hpp"
#include "kernels/tanh.hpp"

namespace echocast {

// The usual activation. Another one, such as the slope in a tangent loop, takes its place here.
struct Tanh {
  template <class Tile, class Values>
  EIGEN_ALWAYS_INLINE void operator()(Tile, Values* values) const {
    tanh_in_place<Tile::count>(values);
  }
};

// Over a range of slots:
//     next = (1 - leak) state + leak activate(W state + bias + Win inputs)
//     partial += Wout^T next, unless partial is null
// All are arrays of cells (layout.hpp), and none overlaps another.
template <class Layout, class Scalar, class Activation = Tanh>
void leaky_step(const Network<Scalar>& network, SlotRange range, const Scalar* inputs,
                const Scalar* state, Scalar* next, Scalar* partial,
                const Activation& activate = {}) {
  const Scalar leak = network.leak;
  const bool leaking = leak != 1;
  const auto finish = [=, &network, &activate](auto tile, auto* values) ECHOCAST_INLINE_LAMBDA {
    network.input_weights.add_product(tile, inputs, values);
    activate(tile, values);
    if (leaking) {
      for (int p = 0; p < tile.count; ++p) {
        const auto previous = tile.load(state, p);
        values[p] = pmadd(splat(leak), psub(values[p], previous), previous);
      }
    }
    tile.store(next, values);
    if (partial) network.state_readout.add_transposed_product(tile, values, partial);
  };
  network.recurrence->template multiply<Layout>(range, state, network.bias.data(), finish);
}

// The rest of the readout: partial += Wout^T [inputs; 1].
template <class Layout, class Scalar>
EIGEN_ALWAYS_INLINE void read_out_inputs(const Network<Scalar>& network, const Scalar* inputs,
                                         Scalar* partial) {
  for_each_tile<Layout>({0, network.input_slots}, [&](auto tile) ECHOCAST_INLINE_LAMBDA {
    Packet<Scalar> values[tile.count];
    for (int p = 0; p < tile.count; ++p) values[p] = tile.load(inputs, p);
    network.input_readout.add_transposed_product(tile, values, partial);
  });
}

}  // namespace echocast

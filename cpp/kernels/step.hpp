// The step equation, for every scalar type, layout and recurrence.
#pragma once

#include "kernels/reservoir.hpp"
#include "simd/tanh.hpp"

namespace echocast {

// The usual units. Others, such as a calibration's or a tangent loop's, take their place here.
struct TanhUnits {
  // Those of the patch that starts at that slot.
  TanhUnits from_slot(Index) const { return {}; }

  template <class Tile, class Values>
  EIGEN_ALWAYS_INLINE void weigh_recurrent(Tile, Values*) const {}

  template <class Tile, class Values>
  EIGEN_ALWAYS_INLINE void activate(Tile, Values* values) const {
    tanh_in_place<Tile::count>(values);
  }
};

// Over a range of slots, after Recurrence::project(state, scratch):
//     next = (1 - leak) state + leak activate(weigh_recurrent(W state + bias) + Win inputs)
// All are arrays of cells (layout.hpp), and none overlaps another. `drive` is Win inputs, if known.
template <class Layout, class Scalar, class Form, class Units>
EIGEN_DONT_INLINE void leaky_step(const Reservoir<Scalar>& reservoir, const Form& W,
                                  const SlotRange& range, const Scalar* inputs, const Scalar* state,
                                  const Scalar* scratch, Scalar* next, Units& units,
                                  const Scalar* drive) {
  const Scalar leak = reservoir.leak;
  const bool leaking = reservoir.leaks;
  const auto input_weights = reservoir.input_weights.reader();
  const auto finish = [&](auto tile, auto* values) ECHOCAST_INLINE_LAMBDA {
    units.weigh_recurrent(tile, values);
    if (drive) {
      for (int p = 0; p < tile.count; ++p) values[p] = padd(values[p], tile.load(drive, p));
    } else {
      input_weights.add_product(tile, inputs, values);
    }
    units.activate(tile, values);
    if (leaking) {
      for (int p = 0; p < tile.count; ++p) {
        const auto previous = tile.load(state, p);
        values[p] = pmadd(splat(leak), psub(values[p], previous), previous);
      }
    }
    tile.store(next, values);
  };
  W.template multiply<Layout>(range, {state, reservoir.bias.data(), scratch}, finish);
}

template <class Layout, class Scalar, class Units>
EIGEN_ALWAYS_INLINE void leaky_step(const Reservoir<Scalar>& reservoir, const SlotRange& range,
                                    const Scalar* inputs, const Scalar* state,
                                    const Scalar* scratch, Scalar* next, Units& units,
                                    const Scalar* drive = nullptr) {
  reservoir.recurrence->with_form([&](const auto& W) {
    leaky_step<Layout>(reservoir, W, range, inputs, state, scratch, next, units, drive);
  });
}

}  // namespace echocast

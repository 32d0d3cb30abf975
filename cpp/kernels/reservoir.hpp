// The weights of one reservoir, laid out for the step.
#pragma once

#include <memory>

#include "recurrence/recurrence.hpp"
#include "simd/tiled_matrix.hpp"
#include "simd/view.hpp"

namespace echocast {

template <class Scalar>
struct Reservoir {
  // input_matrix is (units, inputs) and unit_bias (units), with all gains applied.
  Reservoir(std::shared_ptr<const Recurrence<Scalar>> matrix, View<const double, 2> input_matrix,
            View<const double, 1> unit_bias, double leak_rate)
      : recurrence(std::move(matrix)),
        units(recurrence->order().size()),
        slots(round_up(units, packet_size<Scalar>)),
        input_weights(by_slot(input_matrix)),
        bias(slots),
        is_odd(slots),
        leak(static_cast<Scalar>(leak_rate)) {
    const Order& order = recurrence->order();
    for (Index unit = 0; unit < units; ++unit) {
      bias[order.slot_of[unit]] = static_cast<Scalar>(unit_bias(unit));
      is_odd[order.slot_of[unit]] = static_cast<Scalar>(unit % 2);
    }
  }

  TiledMatrix<Scalar> by_slot(View<const double, 2> by_unit) const {
    const Order& order = recurrence->order();
    return {units, by_unit.shape[1],
            [&](Index slot, Index column) { return by_unit(order.unit_of[slot], column); }};
  }

  std::shared_ptr<const Recurrence<Scalar>> recurrence;
  Index units, slots;
  TiledMatrix<Scalar> input_weights;
  Buffer<Scalar> bias, is_odd;  // the latter is 1 in the slots of units 1, 3, 5, ...
  Scalar leak;
  bool leaks = leak != 1;
};

}  // namespace echocast

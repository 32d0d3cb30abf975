// A network's weights, laid out for the step. Never changed once built, so threads can share it.
#pragma once

#include <algorithm>
#include <memory>

#include "recurrence/recurrence.hpp"
#include "simd/tiled_matrix.hpp"
#include "simd/view.hpp"

namespace echocast {

// Maps a column between the caller's units and the network's, always in float64.
struct Scaling {
  double shift, scale;

  double normalise(double value) const { return (value - shift) / scale; }
  double restore(double value) const { return value * scale + shift; }
};

// An input that is one column of the series, some rows back.
struct Tap {
  Index lag, column;
};

template <class Scalar>
struct Network {
  // input_matrix is (units, inputs) and unit_bias (units), with all gains applied. The first
  // inputs are the taps; the rest are covariates.
  Network(std::shared_ptr<const Recurrence<Scalar>> matrix, View<const double, 2> input_matrix,
          View<const double, 1> unit_bias, double leak_rate, std::vector<Scaling> inputs,
          std::vector<Scaling> outputs, const std::vector<Tap>& taps)
      : recurrence(std::move(matrix)),
        units(recurrence->order().size()),
        slots(round_up(units, packet_size<Scalar>)),
        input_slots(round_up(input_matrix.shape[1] + 1, packet_size<Scalar>)),
        input_weights(by_slot(input_matrix)),
        bias(slots),
        leak(static_cast<Scalar>(leak_rate)),
        input_scaling(std::move(inputs)),
        output_scaling(std::move(outputs)) {
    const Order& order = recurrence->order();
    for (Index unit = 0; unit < units; ++unit) {
      bias[order.slot_of[unit]] = static_cast<Scalar>(unit_bias(unit));
    }
    for (const Tap tap : taps) {
      tap_distances.push_back(tap.lag * this->outputs() - tap.column);
      longest_lag = std::max(longest_lag, tap.lag);
    }
    cost = estimate_cost();
    split_into_chunks();
  }

  // Without its constant terms, as it acts on a difference between two runs.
  Network linear_part() const {
    Network linear = *this;
    linear.constant = 0;
    linear.bias.assign(slots, 0);
    for (Scaling& scaling : linear.input_scaling) scaling.shift = 0;
    return linear;
  }

  Index inputs() const { return input_weights.columns(); }
  Index taps() const { return static_cast<Index>(tap_distances.size()); }
  Index outputs() const { return static_cast<Index>(output_scaling.size()); }

  TiledMatrix<Scalar> by_slot(View<const double, 2> by_unit) const {
    const Order& order = recurrence->order();
    return {units, by_unit.shape[1],
            [&](Index slot, Index column) { return by_unit(order.unit_of[slot], column); }};
  }

  std::shared_ptr<const Recurrence<Scalar>> recurrence;
  Index units, slots, input_slots;
  TiledMatrix<Scalar> input_weights;
  Buffer<Scalar> bias;
  Scalar leak, constant = 1;  // the readout's last feature
  bool leaks = leak != 1;
  std::vector<Scaling> input_scaling, output_scaling;
  // How many values each tap lies before the start of the row being predicted.
  std::vector<Index> tap_distances;
  Index longest_lag = 0;
  Cost cost;
  // What threads share out within a step. Sums go chunk by chunk, whatever the thread count.
  std::vector<SlotRange> chunks;

 private:
  Cost estimate_cost() const {
    const double per_packet = 11 + 0.75 * (inputs() + outputs());
    const double input_readout = 0.75 * input_slots * outputs();
    const Cost product = recurrence->cost();
    // The last terms are the wait for one step's prediction before the next can start.
    return {product.unit_lanes + (per_packet * slots + input_readout) / packet_size<Scalar> + 130,
            product.member_lanes + per_packet * slots + input_readout + 200};
  }

  // Waiting for each other costs more with every thread, so twice the chunks takes 4 times the
  // work.
  void split_into_chunks() {
    constexpr double cycles_to_split = 1300;
    const Index tiles = divide_up(slots, tile_slots<Scalar>);
    Index count = 1;
    while (2 * count <= std::min<Index>(tiles, 32) &&
           cost.unit_lanes >= cycles_to_split * count * count) {
      count *= 2;
    }
    const auto edge = [&](Index chunk) {
      return std::min(slots, divide_up(tiles * chunk, count) * tile_slots<Scalar>);
    };
    for (Index chunk = 0; chunk < count; ++chunk) chunks.push_back({edge(chunk), edge(chunk + 1)});
  }
};

}  // namespace echocast

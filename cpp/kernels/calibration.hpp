// Adapts each unit's gains to its inputs, without targets. With h the state and p the input's
// projection, the step computes x = p + g (W h) and y = tanh(a x + b).
#pragma once

#include "kernels/network.hpp"
#include "kernels/step.hpp"
#include "threads/interrupt.hpp"

namespace echocast {

struct Calibration {
  enum class Rule { intrinsic_plasticity, local_flow, global_flow } rule;
  double learning_rate, min_gain, max_gain;
  double target_mean, target_spread;  // of y; for flow control the spread is the target radius
  Index epochs, warmup;
};

// The activation of a calibrated step. It keeps what the rules learn from. All is by slot.
struct AdaptiveUnits {
  Eigen::ArrayXd a, b, g, recurrent, x, y;

  template <class Tile>
  EIGEN_ALWAYS_INLINE void weigh_recurrent(Tile tile, Packet<double>* values) {
    for (int p = 0; p < tile.count; ++p) values[p] = pmul(values[p], tile.load(g.data(), p));
    tile.store(recurrent.data(), values);
  }

  template <class Tile>
  EIGEN_ALWAYS_INLINE void activate(Tile tile, Packet<double>* values) {
    tile.store(x.data(), values);
    for (int p = 0; p < tile.count; ++p) {
      values[p] = pmadd(values[p], tile.load(a.data(), p), tile.load(b.data(), p));
    }
    tanh_in_place<Tile::count>(values);
    tile.store(y.data(), values);
  }
};

// `inputs` holds the segments one after the other, and `lengths` their rows. `gains` has the rows
// a, b and g, and is updated. The network's bias must be 0; give it as an input instead.
inline void calibrate(const Network<double>& network, const Calibration& plan,
                      View<const double, 2> inputs, const std::vector<Index>& lengths,
                      View<double, 2> gains, Interrupt& interrupt) {
  using Layout = UnitLanes<double>;
  using Eigen::ArrayXd;
  const Index slots = network.slots, margin = tile_slots<double>;
  const Index members = static_cast<Index>(lengths.size());
  const auto& slot_of = network.recurrence->order().slot_of;
  const ArrayXd zeros = ArrayXd::Zero(slots), ones = ArrayXd::Ones(slots);
  AdaptiveUnits units{ones, zeros, ones, zeros, zeros, zeros};
  ArrayXd* const learned[] = {&units.a, &units.b, &units.g};
  for (int row = 0; row < 3; ++row) {
    for (Index unit = 0; unit < network.units; ++unit)
      (*learned[row])(slot_of[unit]) = gains(row, unit);
  }

  Eigen::ArrayXXd states(slots + 2 * margin, members);
  ArrayXd next(slots), u(network.own_inputs), scratch(network.recurrence->scratch_size());
  ArrayXd change(slots), gain_change(slots), bias_change(slots);
  const double rate = plan.learning_rate, mean = plan.target_mean;
  const double variance = plan.target_spread * plan.target_spread;
  const bool plastic = plan.rule == Calibration::Rule::intrinsic_plasticity;
  const Index longest = *std::max_element(lengths.begin(), lengths.end());

  for (Index epoch = 0; epoch < plan.epochs && !interrupt.stopped(); ++epoch) {
    states.setZero();
    for (Index step = 0; step < longest && !interrupt.requested(); ++step) {
      gain_change = bias_change = zeros;
      double active = 0;
      for (Index member = 0, first = 0; member < members; first += lengths[member++]) {
        if (step >= lengths[member]) continue;
        auto h = states.col(member).segment(margin, slots);
        for (Index input = 0; input < u.size(); ++input) u(input) = inputs(first + step, input);
        network.recurrence->project<Layout>(h.data(), scratch.data());
        leaky_step<Layout, double>(network, {0, slots}, u.data(), h.data(), scratch.data(),
                                   next.data(), units);
        if (const ArrayXd& y = units.y; plastic) {
          change = rate / variance * (mean - y * (2 * variance + 1 - y * y + mean * y));
          bias_change += change;
          gain_change += rate / units.a + units.x * change;
        } else {
          gain_change += variance * h.square() - units.recurrent.square();
        }
        h = next;
        ++active;
      }
      if (step < plan.warmup) continue;
      if (plan.rule == Calibration::Rule::global_flow) {
        gain_change.setConstant(gain_change.head(network.units).mean());
      }
      ArrayXd& gain = plastic ? units.a : units.g;
      if (plastic) {
        units.b += bias_change / active;
        gain += gain_change / active;
      } else {
        gain *= 1 + rate / active * gain_change;
      }
      // Checked before clipping, which would hide it.
      if (!std::isfinite(gain.sum() + units.b.sum())) throw std::overflow_error("not finite");
      gain = gain.max(plan.min_gain).min(plan.max_gain);
    }
  }
  for (int row = 0; row < 3; ++row) {
    for (Index unit = 0; unit < network.units; ++unit)
      gains(row, unit) = (*learned[row])(slot_of[unit]);
  }
}

}  // namespace echocast

// Exponential smoothing with a drift and a damped trend, as a predictor of a series' differences.
#pragma once

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// `Real` is a double, or an array with a variant in each lane.
template <class Real>
struct Smoothing {
  Real weight, trend_weight, damping, drift;
  Real error, trend;  // the state

  template <class Archive>
  void fields(Archive& field) {
    field("weight", weight);
    field("trend_weight", trend_weight);
    field("damping", damping);
    field("drift", drift);
    field("error", error);
    field("trend", trend);
  }

  // The level has not taken up all of the last error.
  Real next() const { return drift + trend - (1 - weight) * error; }

  void observe(double step) {
    error = step - next();
    trend = damping * (trend + trend_weight * error);
  }
};

using Smoother = Smoothing<double>;

// The variant with the least squared one-step error on the steps, as it stands before them.
// A variant is a row of: weight, trend weight, damping, and the share of the slope that it drifts
// by.
inline Smoother best_smoother(const Table& variants, const Eigen::Ref<const Array>& steps,
                              double slope, bool has_level) {
  using Lanes = Eigen::Array<double, 8, 1>;
  Smoother best{1, 0, 0, 0, 0, 0};
  double least = std::numeric_limits<double>::infinity();
  for (Index first = 0; first < variants.rows(); first += Lanes::SizeAtCompileTime) {
    const auto column = [&](Index at) {
      return Lanes(Lanes::NullaryExpr(
          [&](Index lane) { return variants(std::min(first + lane, variants.rows() - 1), at); }));
    };
    Smoothing<Lanes> start{column(0),         column(1),     column(2),
                           column(3) * slope, Lanes::Zero(), Lanes::Zero()};
    if (has_level) {
      // The first level is what smoothing backwards gives.
      Lanes share = Lanes::Ones(), total = share, value = Lanes::Zero(), sum = value;
      for (Index row = 0; row < steps.size() && share.maxCoeff() > 1e-4; ++row) {
        value += steps[row] - start.drift;
        total += share = (share * (1 - start.weight)).max(1e-30);
        sum += share * value;
      }
      start.error = -sum / total / (1 - start.weight).max(1e-9);
    }
    Lanes squares = Lanes::Zero();
    if (variants.rows() > 1) {
      Smoothing<Lanes> running = start;
      for (const double step : steps) running.observe(step), squares += running.error.square();
    }
    Index lane;
    if (const double lowest = squares.minCoeff(&lane); lowest < least) {
      least = lowest;
      best = {start.weight[lane], start.trend_weight[lane], start.damping[lane],
              start.drift[lane],  start.error[lane],        0};
    }
  }
  return best;
}

// Turns the errors that it will make into the steps that come.
template <class Steps>
void errors_to_steps(Smoother smoother, Steps&& steps) {
  for (Index ahead = 0; ahead < steps.size(); ++ahead)
    smoother.observe(steps[ahead] += smoother.next());
}

}  // namespace echocast::ensemble

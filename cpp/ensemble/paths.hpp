// Turns independent normal draws into shares that are correlated over time as a series' errors are.
#pragma once

#include "ensemble/spread.hpp"

namespace echocast::ensemble {

// A shock counts in full at its own step, and lasting + (1 - lasting) fading^k after k more.
// That takes in white noise, a random walk, a random walk in noise, and an autoregression.
struct Shocks {
  double lasting, fading;

  // Those whose correlations come nearest to the measured ones.
  static Shocks of(const Spread& spread) {
    const Index steps = spread.chance > 0
                            ? spread.correlated_steps
                            : std::clamp<Index>(spread.sizes.size(), 2, spread.correlated_steps);
    Shocks best{0, 0};
    double least = std::numeric_limits<double>::infinity();
    for (const double fading : {0.0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.95}) {
      for (const double lasting :
           {0.0, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.45, 0.65, 1.0, 2.0, 8.0}) {
        const auto [next, mean] = Shocks{lasting, fading}.correlations(steps);
        const double misfit = std::pow(next - spread.next_correlation, 2) +
                              4 * std::pow(mean - spread.mean_correlation, 2);
        if (misfit < least) least = misfit, best = {lasting, fading};
      }
    }
    return best;
  }

  // The standard deviation of each step's error.
  Array deviations(Index steps) const {
    Array variances = responses(steps).square();
    for (Index step = 1; step < steps; ++step) variances[step] += variances[step - 1];
    return variances.sqrt();
  }

  // `skipped` steps of no data come before the path. Their shocks are one, the draw `earlier`.
  template <class Path>
  void to_shares(Path&& path, const Array& deviations, Index skipped, double earlier) const {
    const double before = skipped ? deviations[skipped - 1] * std::min(lasting, 1.0) : 0;
    double sum = earlier * before, faded = 0;
    for (Index step = 0; step < path.size(); ++step) {
      sum += lasting * path[step];
      faded = fading * faded + (1 - lasting) * path[step];
      const double deviation = std::sqrt(deviations[step] * deviations[step] + before * before);
      path[step] = std::erfc(-(sum + faded) / deviation / std::sqrt(2.0)) / 2;
    }
  }

 private:
  Array responses(Index steps) const {
    Array result(steps);
    double part = 1 - lasting;
    for (double& response : result) {
      response = lasting + part;
      part = std::abs(part) < 1e-30 ? 0 : part * fading;  // subnormal numbers are slow
    }
    return result;
  }

  // Of neighbouring steps, and of all pairs of steps.
  std::pair<double, double> correlations(Index steps) const {
    const Array response = responses(steps), gains = deviations(steps).inverse();
    double next = 0, covariance = 0, total = 0;
    for (Index step = 0; step < steps; ++step) {
      total += std::pow((response.head(steps - step) * gains.tail(steps - step)).sum(), 2);
      if (!step) continue;
      covariance += response[step - 1] * response[step];
      next += covariance * gains[step - 1] * gains[step];
    }
    return {next / (steps - 1), (total - steps) / (steps * (steps - 1))};
  }
};

}  // namespace echocast::ensemble

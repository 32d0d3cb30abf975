// How much each member counts: by its errors in the fit, and by those since.
#pragma once

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// For each row of (cells, members) forecasts, the weighted mean without that share at either end,
// so that one member cannot spoil it. A NaN has no say.
inline Array trimmed_mean(const Eigen::Ref<const Table>& forecasts, const Array& weights,
                          double trimmed) {
  using Lanes = Eigen::Array<double, 8, 1>;
  constexpr Index lanes = Lanes::SizeAtCompileTime;
  const Index cells = forecasts.rows(), members = forecasts.cols();
  Array result(cells);
  std::vector<Lanes> values(members), shares(members), below(members);
  for (Index first = 0; first < cells; first += lanes) {
    const Index count = std::min(lanes, cells - first);
    Lanes total = Lanes::Zero(), sum = total;
    for (Index at = 0; at < members; ++at) {
      Lanes value = Lanes::Zero();
      value.head(count) = forecasts.col(at).segment(first, count);
      values[at] = (value == value).select(value, Lanes::Zero());
      total += shares[at] = (value == value).select(Lanes::Constant(weights[at]), Lanes::Zero());
      // Comparing all pairs in lanes beats sorting each cell.
      Lanes under = Lanes::Zero();
      for (Index other = 0; other < at; ++other) {
        const auto is_lower = values[other] <= values[at];
        under += is_lower.select(shares[other], Lanes::Zero());
        below[other] += is_lower.select(Lanes::Zero(), shares[at]);
      }
      below[at] = under;
    }
    for (Index at = 0; at < members; ++at) {
      const Lanes inside =
          (below[at] + shares[at]).min((1 - trimmed) * total) - below[at].max(trimmed * total);
      sum += inside.max(0) * values[at];
    }
    result.segment(first, count) = (sum / total / (1 - 2 * trimmed)).head(count);
  }
  return result;
}

// Steps ahead fall into bands: 1, 2, 3 to 4, 5 to 8, and so on. This is the first index of one.
inline Index first_of_band(Index band) { return band ? Index(1) << (band - 1) : 0; }

struct Blend {
  // Errors since the fit count once they are this many times the usual, and then steeply.
  static constexpr double tolerated = 1.25, steepness = 12;

  Table prior;     // (members, bands). The last band goes on for ever.
  Array usual;     // each member's mean one-step error in the fit
  Array recent;    // and its running mean since
  double memory;   // of that mean, in steps
  double shock;    // a step counts as if its least error were at most so many times the usual
  double lowest;   // of the fit's values. Below it errors count in proportion, unless it is 0.
  double trimmed;  // the share of the weight that is left out at either end

  template <class Archive>
  void fields(Archive& field) {
    field("prior", prior);
    field("usual", usual);
    field("recent", recent);
    field("memory", memory);
    field("shock", shock);
    field("lowest", lowest);
    field("trimmed", trimmed);
  }

  void check(Index members) const {
    expect(prior.rows() == members && 0 < prior.cols() && prior.cols() < 30 &&
               usual.size() == members && recent.size() == members && (prior > 0).all() &&
               (usual > 0 && recent >= 0).all() && memory >= 1 && shock > 0 && 0 <= trimmed &&
               trimmed < 0.5,
           "a member's weight is not valid");
  }

  // After a change of level, say, they pass to the members that have followed it.
  Array weights(Index band) const {
    const Array scores =
        prior.col(band).log() - steepness * (recent / usual).max(tolerated).min(1e300).log();
    const Array result = (scores - scores.maxCoeff()).exp() + 1e-12;
    return result / result.sum();
  }

  // How far the recent one-step errors lie above what the intervals allow for.
  double excess() const {
    return std::max((weights(0) * recent).sum() - tolerated * (prior.col(0) * usual).sum(), 0.0);
  }

  // A jump that no member foresaw must not hide which of them follow it.
  void observe(const Array& predictions, double value) {
    Array errors = (predictions - value).abs();
    if (0 < value && value < lowest) errors *= std::min(lowest / value, 100.0);
    errors = (errors < 1e100).select(errors, 1e100);
    if (const double least = (errors / usual).minCoeff(); least > shock) errors *= shock / least;
    recent += (errors - recent) / memory;
  }

  // From (cells, members) forecasts that have so many cells for each step, from the step `first`
  // on.
  Array of(const Table& forecasts, Index cells_a_step, Index first) const {
    Array result(forecasts.rows());
    for (Index band = 0, begin = 0; band < prior.cols(); ++band) {
      const Index stop = band + 1 < prior.cols() ? (first_of_band(band + 1) - first) * cells_a_step
                                                 : result.size();
      const Index count = std::clamp(stop, begin, result.size()) - begin;
      result.segment(begin, count) =
          trimmed_mean(forecasts.middleRows(begin, count), weights(band), trimmed);
      begin += count;
    }
    return result;
  }
};

}  // namespace echocast::ensemble

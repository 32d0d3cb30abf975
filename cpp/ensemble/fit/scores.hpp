// Weighs the candidates of one series by their errors in its tests.
#pragma once

#include "ensemble/blend.hpp"
#include "ensemble/fit/stacking.hpp"

namespace echocast::ensemble {

// Up to `most` of the cells in which the truth is known.
inline Indices tested_cells(const Table& truth, Index most) {
  Indices known, cells;
  for (Index cell = 0; cell < truth.size(); ++cell) {
    if (!std::isnan(truth(cell))) known.push_back(cell);
  }
  for (const Index at : spread_over(length(known), most)) cells.push_back(known[at]);
  return cells;
}

class Scores {
 public:
  // `misses` has a column for each candidate, which is laid out as `truth` is: (origins, steps).
  // If `by_squares`, the errors that count are those of a mean, and else those of a median.
  Scores(const Table& misses, const Table& truth, bool by_squares)
      : by_squares_(by_squares), sums_(truth.cols(), misses.cols()), firsts_(misses.cols()) {
    const Table counted = (truth == truth).cast<double>();
    counts_ = counted.colwise().sum().transpose();
    const auto errors_of = [&](Index candidate) {
      const Eigen::Map<const Table> own(&misses(0, candidate), truth.rows(), truth.cols());
      return Table(counted * (own.abs() < 1e15).select(own, 1e15));  // a run astray is NaN
    };
    for (Index at = 0; at < misses.cols() && !is_empty(); ++at) {
      Table errors = errors_of(at).abs();
      firsts_[at] = errors.col(0).sum();
      if (by_squares) errors *= errors;
      sums_.col(at) = errors.colwise().sum().transpose();
    }
    if (is_empty()) return;
    sample_ = misses(tested_cells(truth, 4000), Eigen::placeholders::all);
    const double most =
        20 * sample_.isNaN().select(1e15, sample_.abs()).colwise().mean().minCoeff();
    sample_ =
        (sample_.abs() < most)
            .select(
                sample_,
                (sample_ < 0).select(-most, Table::Constant(sample_.rows(), sample_.cols(), most)));
    Index best;
    sums_.colwise().sum().minCoeff(&best);
    const Table errors = errors_of(best);
    const double alike = errors.rowwise().sum().square().sum() / (errors.square().sum() + 1e-300);
    // Near the end of the series only a part of the horizon is tested.
    const double steps = counted.rowwise().sum().square().sum() / counts_.sum();
    correlation_ = std::clamp((alike - 1) / std::max(steps - 1, 1.0), 0.0, 1.0);
  }

  bool is_empty() const { return counts_[0] == 0; }

  // Each candidate's mean error one step ahead.
  Array one_step() const {
    return is_empty() ? Array(Array::Ones(firsts_.size())) : Array(firsts_ / counts_[0] + 1e-9);
  }

  // (candidates, bands), with 0 for those that are hardly worth running. `merits` are the
  // logarithms of the weights before the tests, which span so many `rows`.
  Table weights(const Array& merits, Index rows, double boldness) const {
    const Index horizon = counts_.size();
    if (is_empty()) return shares(merits);
    const Array overall = log_errors(0, horizon);
    // Going further by each one's own error would leave a single member, so the rest of the
    // evidence goes into finding those that offset each other. A large bonus would mislead in other
    // bands.
    const double total = std::clamp(evidence(rows, horizon, boldness), 0.6 + 1.5 * boldness, 60.0),
                 scale = by_squares_ ? 2 : 1;
    const double steepness = std::min(total, 10.0) * scale;
    const Array bonuses = stacking_bonuses(sample_, merits - steepness * overall, by_squares_,
                                           std::lround((total - 10) / 2))
                              .min(0.5);
    // Near steps are tested more often, and may favour others. Short tests cannot tell.
    if (rows < 100) return shares(merits + bonuses - steepness * overall);
    Index bands = 1;
    while (first_of_band(bands) < horizon) ++bands;
    Table result(merits.size(), bands);
    for (Index band = 0; band < bands; ++band) {
      const Index first = first_of_band(band), end = std::min(first_of_band(band + 1), horizon);
      const double tests = std::min(double(rows) / end, counts_[first]);
      const double own = std::clamp(tests / 4 - 2, 0.0, 6.0) * scale;
      Array logs = merits + bonuses - std::max(steepness - own, 0.0) * overall;
      if (own > 0) logs -= own * log_errors(first, end);
      result.col(band) = shares(logs);
    }
    return result;
  }

 private:
  // The more independent errors the tests hold, the less a lead is owed to luck. Each horizon holds
  // one, and more where the errors along it are unlike each other. Each of those counts `boldness`.
  double evidence(Index rows, Index horizon, double boldness) const {
    const double independent = rows / (1 + (horizon - 1) * (correlation_ + 0.02));
    return std::max(double(rows) / horizon - 2, boldness * (independent - 8));
  }

  static Array shares(const Array& logs) {
    const Array result = (logs - logs.maxCoeff()).exp();
    return (result < 0.03).select(0, result);
  }

  Array log_errors(Index first, Index end) const {
    const Array means = sums_.middleRows(first, end - first).colwise().sum().transpose() /
                        counts_.segment(first, end - first).sum();
    return ((by_squares_ ? Array(means.sqrt()) : means) + 1e-12).log();
  }

  bool by_squares_;
  Table sums_;    // (steps, candidates)
  Table sample_;  // of the misses
  Array counts_, firsts_;
  double correlation_ = 1;  // between the best candidate's errors from one origin
};

}  // namespace echocast::ensemble

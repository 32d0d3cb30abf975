// The Kalman smoother of a DelayMap that is linearised about an estimate of the series: one
// Gauss-Newton step towards the most likely series. It takes one measured value at a time, and so
// inverts no matrix (Durbin and Koopman's univariate treatment).
//
// The state is the latest rows, as many as the longest lag. Row t is in block t % longest lag.
#pragma once

#include <cmath>

#include "estimation/delay_map.hpp"

namespace echocast {

// Axes are (time, column). Rows before `first` and from `end` on only lend their context.
struct Stretch {
  View<const double, 2> measured;  // NaN where it was not
  View<const double, 2> covariates;
  View<const double, 2> estimate;  // NaN where the filter's own is to serve
  Index first, end;
};

class Smoother {
  // The variance of a row that the map cannot predict yet, and that with which a missing value is
  // held to its estimate, so that a step in a long gap stays near the point of linearisation.
  static constexpr double unknown = 4, missing = 1;
  // Without an estimate it is held to its prediction, within this many standard deviations.
  static constexpr double reach = 4;

 public:
  // `variances` has a row for the measurements and a row for the map's steps. A step's variance
  // is at least `leeway` times the square of the map's error at the estimate.
  Smoother(DelayMap& map, const Stretch& stretch, View<const double, 2> variances, double leeway)
      : map_(map),
        stretch_(stretch),
        variances_(variances),
        leeway_(leeway),
        columns_(map.columns),
        depth_(map.lags.back()),
        size_(depth_ * columns_),
        mean_(Eigen::VectorXd::Zero(size_)),
        offset_(columns_),
        covariance_(RowMatrix::Zero(size_, size_)),
        product_(columns_, size_),
        corner_(columns_, columns_),
        places_(map.lagged()) {}

  // Fills `smoothed` from row `first` on. Adds to `scores`, for the measurements and then the
  // steps, a row of the squared scores of their errors and a row of what those should be. Their
  // ratio is 1 at the variance of highest likelihood.
  void smooth(View<double, 2> smoothed, View<double, 3> scores) {
    const Index rows = stretch_.measured.shape[0], values = rows * columns_;
    RowMatrix slopes(values, map_.lagged()), priors(values, size_), gains(values, size_);
    Eigen::VectorXd predictions(values);
    std::vector<Innovation> innovations(values);
    for (Index row = 0; row < rows; ++row) {
      const Index top = row * columns_;
      predict(row, slopes.middleRows(top, columns_));
      priors.middleRows(top, columns_) = covariance_.middleRows(block(row), columns_);
      predictions.segment(top, columns_) = mean_.segment(block(row), columns_);
      for (Index column = 0; column < columns_; ++column) {
        innovations[top + column] = correct(row, column, gains.row(top + column));
      }
    }

    // The slope and the curvature of the later rows' log likelihood, by the state.
    Eigen::VectorXd slope = Eigen::VectorXd::Zero(size_), bent(size_);
    RowMatrix curvature = RowMatrix::Zero(size_, size_);
    for (Index row = rows - 1; row >= stretch_.first; --row) {
      const Index top = row * columns_, own = block(row);
      const bool counts = row < stretch_.end;
      for (Index column = columns_ - 1; column >= 0; --column) {
        const auto gain = gains.row(top + column);
        const auto [innovation, precision] = innovations[top + column];
        const double score = innovation * precision - gain.dot(slope);
        bent.noalias() = curvature.lazyProduct(gain.transpose());
        const double expected = precision + gain.dot(bent);
        slope(own + column) += score;
        curvature.row(own + column) -= bent;
        curvature.col(own + column) -= bent;
        curvature(own + column, own + column) += expected;
        if (counts && !std::isnan(stretch_.measured(row, column))) {
          scores(0, 0, column) += score * score;
          scores(0, 1, column) += expected;
        }
      }
      for (Index column = 0; counts && column < columns_; ++column) {
        smoothed(row - stretch_.first, column) =
            predictions(top + column) + priors.row(top + column).dot(slope);
        if (row < depth_) continue;
        scores(1, 0, column) += slope(own + column) * slope(own + column);
        scores(1, 1, column) += curvature(own + column, own + column);
      }
      step_back(row, slopes.middleRows(top, columns_), slope, curvature);
    }
  }

  // The least-squares problem of the most likely weights, with the series integrated out: the
  // filter runs on each weight's effect too (de Jong's augmented filter). `design` gets a row
  // [effects, innovation] for each value from `first` on, with each column's weights in units of
  // its `scales`. Returns the sum of the logarithms of the innovations' variances.
  double regress(View<const double, 1> scales, MatrixRef design) {
    const Index features = map_.features.size(), weights = columns_ * features;
    RowMatrix slopes(columns_, map_.lagged()), gain(1, size_);
    RowMatrix effects = RowMatrix::Zero(size_, weights), newest(columns_, weights);
    Eigen::RowVectorXd effect(weights);
    double logarithms = 0;
    for (Index row = 0; row < stretch_.end; ++row) {
      predict(row, slopes);
      newest.setZero();
      for (Index column = 0; row >= depth_ && column < columns_; ++column) {
        mean_(block(row) + column) -= map_.increment(column);
        newest.row(column).segment(column * features, features) = scales(column) * map_.features;
        for (Index at = 0; at < map_.lagged(); ++at) {
          newest.row(column) += slopes(column, at) * effects.row(places_[at]);
        }
      }
      effects.middleRows(block(row), columns_) = newest;
      for (Index column = 0; column < columns_; ++column) {
        const auto [innovation, precision] = correct(row, column, gain);
        effect = effects.row(block(row) + column);
        for (Index at = 0; at < size_; ++at) effects.row(at) -= gain(0, at) * effect;
        if (row < stretch_.first) continue;
        auto equation = design.row((row - stretch_.first) * columns_ + column);
        equation << std::sqrt(precision) * effect, std::sqrt(precision) * innovation;
        logarithms -= std::log(precision);
      }
    }
    return logarithms;
  }

 private:
  struct Innovation {
    double value, precision;
  };

  Index block(Index row) const { return row % depth_ * columns_; }

  void find_places(Index row) {
    auto place = places_.begin();
    for (const Index lag : map_.lags) {
      for (Index column = 0; column < columns_; ++column) {
        *place++ = block(row + depth_ - lag) + column;
      }
    }
  }

  // The row takes the place of the oldest.
  void predict(Index row, MatrixRef slopes) {
    find_places(row);
    if (row < depth_) {
      slopes.setZero();
      offset_.setZero();
    } else {
      map_.evaluate(
          [&](Index lag, Index column) {
            const double known = stretch_.estimate(row - lag, column);
            return std::isnan(known) ? std::clamp(mean_(block(row - lag) + column), -reach, reach)
                                     : known;
          },
          stretch_.covariates[row]);
      map_.linearise(slopes, offset_);
    }
    product_.setZero();
    corner_.setZero();
    for (Index column = 0; column < columns_; ++column) {
      for (Index at = 0; at < map_.lagged(); ++at) {
        offset_(column) += slopes(column, at) * mean_(places_[at]);
        product_.row(column) += slopes(column, at) * covariance_.row(places_[at]);
      }
      for (Index other = 0; other <= column; ++other) {
        for (Index at = 0; at < map_.lagged(); ++at) {
          corner_(column, other) += product_(column, places_[at]) * slopes(other, at);
        }
        corner_(other, column) = corner_(column, other);
      }
      corner_(column, column) += row < depth_ ? unknown : step_variance(row, column);
    }
    mean_.segment(block(row), columns_) = offset_;
    product_.middleCols(block(row), columns_) = corner_;
    covariance_.middleRows(block(row), columns_) = product_;
    covariance_.middleCols(block(row), columns_) = product_.transpose();
  }

  double step_variance(Index row, Index column) const {
    if (leeway_ == 0) return variances_(1, column);
    const double error = stretch_.estimate(row, column) - map_.next(column);
    return std::isnan(error) ? variances_(1, column)
                             : std::max(variances_(1, column), leeway_ * error * error);
  }

  Innovation correct(Index row, Index column, MatrixRef gain) {
    const Index place = block(row) + column;
    const double value = stretch_.measured(row, column);
    const double known = stretch_.estimate(row, column);
    const double guess = std::isnan(known) ? std::clamp(mean_(place), -reach, reach) : known;
    const double innovation = (std::isnan(value) ? guess : value) - mean_(place);
    const double noise = std::isnan(value) ? missing : variances_(0, column);
    const double precision = 1 / (std::max(covariance_(place, place), 0.0) + noise);
    // As the square of one vector the update stays symmetric, which chaos would otherwise undo.
    gain = std::sqrt(precision) * covariance_.row(place);
    for (Index at = 0; at < size_; ++at) covariance_.row(at) -= gain(0, at) * gain.row(0);
    gain *= std::sqrt(precision);
    mean_ += innovation * gain.row(0).transpose();
    return {innovation, precision};
  }

  // The transpose of `predict`.
  void step_back(Index row, MatrixRef slopes, Eigen::VectorXd& slope, RowMatrix& curvature) {
    find_places(row);
    const auto pass_on = [&](auto&& rows, auto& spare) {
      spare = rows.middleRows(block(row), columns_);
      rows.middleRows(block(row), columns_).setZero();
      for (Index at = 0; at < map_.lagged(); ++at) {
        for (Index column = 0; column < columns_; ++column) {
          rows.row(places_[at]) += slopes(column, at) * spare.row(column);
        }
      }
    };
    pass_on(slope, offset_);
    pass_on(curvature, product_);
    pass_on(curvature.transpose(), product_);
    for (Index at = 1; at < size_; ++at) curvature.row(at).head(at) = curvature.col(at).head(at);
  }

  DelayMap& map_;
  const Stretch& stretch_;
  const View<const double, 2> variances_;
  const double leeway_;
  const Index columns_, depth_, size_;
  Eigen::VectorXd mean_, offset_;
  RowMatrix covariance_, product_, corner_;
  std::vector<Index> places_;  // in the state, of each lagged input
};

}  // namespace echocast

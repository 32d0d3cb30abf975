// The linear effects of covariates, told apart from a wandering level and from the season.
#pragma once

#include <Eigen/Cholesky>

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// A Gaussian belief about each effect. A variance of 0 means that nothing is known.
struct Belief {
  Array mean, variance;

  template <class Archive>
  void fields(Archive& field) {
    field("mean", mean);
    field("variance", variance);
  }
};

// From a level that stands still to one that is a random walk.
inline constexpr double level_weights[] = {0.02, 0.1, 0.35, 1};

// What a smoother with that weight fails to predict of each column, less the
// mean of that at each phase.
inline Eigen::MatrixXd surprises_of(const Table& columns, const Indices& phases, double weight) {
  const Index rows = columns.rows(), period = largest(phases) + 1;
  Eigen::MatrixXd surprises(rows, columns.cols());
  Array counts = Array::Constant(period, 1e-9);
  for (const Index phase : phases) ++counts[phase];
  for (Index at = 0; at < columns.cols(); ++at) {
    Array sums = Array::Zero(period);
    double level = columns.col(at).head(std::min<Index>(rows, std::lround(1 / weight))).mean();
    for (Index row = 0; row < rows; ++row) {
      sums[phases[row]] += surprises(row, at) = columns(row, at) - level;
      level += weight * surprises(row, at);
    }
    sums /= counts;
    for (Index row = 0; row < rows; ++row) surprises(row, at) -= sums[phases[row]];
  }
  // Effects drift, so later rows count more.
  surprises.array().colwise() *= Array::LinSpaced(rows, -0.25, 0.25).exp();
  return surprises;
}

// The posterior, from the Gram matrix of [regressors, target] over the noise's variance.
inline Belief posterior(const Eigen::MatrixXd& gram, const Belief& prior) {
  const Index size = prior.mean.size();
  const Eigen::VectorXd deviation = prior.variance.sqrt();
  const auto products = gram.topLeftCorner(size, size);
  Eigen::MatrixXd system = deviation.asDiagonal() * products * deviation.asDiagonal();
  system.diagonal() = system.diagonal().array() * (1 + 1e-12) + 1;
  const Eigen::MatrixXd inverse = system.llt().solve(Eigen::MatrixXd::Identity(size, size));
  const Eigen::VectorXd pull = gram.col(size).head(size) - products * prior.mean.matrix();
  return {prior.mean + deviation.array() * (inverse * deviation.cwiseProduct(pull)).array(),
          prior.variance * inverse.diagonal().array()};
}

// `columns` are [regressors, target], in the rows that count. `panel` is what other series have
// shown. Each effect's prior variance is learned, so noise gives about 0 and a rare effect its
// size.
inline Belief fit_effects(Table columns, const Indices& phases, const Belief& panel, int rounds) {
  const Index size = columns.cols() - 1, spare = columns.rows() - largest(phases) - 2;
  if (spare < 4) return {panel.mean, Array::Zero(size)};
  columns.rowwise() -= columns.colwise().mean().eval();
  Array scales = columns.abs().colwise().maxCoeff().transpose();
  scales = (scales > 1e-100).select(scales, 1);
  columns.rowwise() /= scales.transpose();
  const Array to_scaled = scales.head(size) / scales[size];
  const Belief shared{panel.mean * to_scaled, panel.variance * to_scaled.square()};
  const Mask varies = columns.leftCols(size).abs().colwise().maxCoeff().transpose() > 0.5;
  const Array wide = varies.cast<double>() * 100;

  Eigen::MatrixXd best;
  double noise = 1e300;
  for (const double weight : level_weights) {
    const Eigen::MatrixXd surprises = surprises_of(columns, phases, weight),
                          gram = surprises.transpose() * surprises;
    Eigen::VectorXd line(size + 1);
    line << posterior(gram * 1e3, {shared.mean, wide}).mean.matrix(), -1;
    const Index freedom = spare - varies.count();
    const double variance =
        freedom < 3 ? gram(size, size) / spare : line.dot(gram * line) / freedom;
    if (variance < noise) best = gram, noise = variance;
  }
  best /= std::max(noise, 1e-10);

  // The panel's variance counts as so many observations of it, which gives heavy tails.
  const Array evidence = 4 * (shared.variance > 0).cast<double>();
  Belief prior{shared.mean, (evidence > 0).select(shared.variance, wide)};
  Belief found = posterior(best, prior);
  for (int round = 0; round < rounds; ++round) {
    const Array seen = (found.mean - prior.mean).square() + found.variance;
    prior.variance = (evidence * shared.variance + seen) / (evidence + 1);
    found = posterior(best, prior);
  }
  return {found.mean / to_scaled, found.variance / to_scaled.square()};
}

}  // namespace echocast::ensemble

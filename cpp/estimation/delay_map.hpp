// A memoryless model of a normalised series, small enough for an exact Kalman smoother:
//     z = [x[t - lag] for each lag; covariates of t]
//     x[t] = x[t - 1] + weights [tanh(projection [z; 1]); z; 1]
#pragma once

#include <vector>

#include "regression/matrices.hpp"
#include "simd/tanh.hpp"
#include "simd/view.hpp"

namespace echocast {

class DelayMap {
 public:
  // `projection` is (inputs + 1, units) and `weights` (columns, features). The first lag is 1.
  DelayMap(std::vector<Index> delays, RowMatrix projection, RowMatrix weights)
      : lags(std::move(delays)),
        columns(weights.rows()),
        units(projection.cols()),
        inputs(projection.rows() - 1),
        features(weights.cols()),
        projection_(std::move(projection)),
        weights_(std::move(weights)),
        slopes_(units) {
    features.setOnes();
  }

  Index lagged() const { return columns * static_cast<Index>(lags.size()); }

  // Sets `features` from value(lag, column) and the covariates. Units come in whole packets.
  template <class Value>
  void evaluate(const Value& value, View<const double, 1> covariates) {
    double* z = features.data() + units;
    for (const Index lag : lags) {
      for (Index column = 0; column < columns; ++column) *z++ = value(lag, column);
    }
    for (Index at = 0; at < covariates.shape[0]; ++at) *z++ = covariates(at);
    features.head(units) = projection_.row(inputs);
    for (Index at = 0; at < inputs; ++at) {
      features.head(units) += features(units + at) * projection_.row(at);
    }
    for (Index unit = 0; unit < units; unit += packet_size<double>) {
      auto values = pload<Packet<double>>(&features(unit));
      tanh_in_place<1>(&values);
      pstore(&features(unit), values);
    }
  }

  // The map's tangent there: x[t] = offset + slopes [x[t - lag] for each lag].
  void linearise(MatrixRef slopes, Eigen::VectorXd& offset) {
    for (Index column = 0; column < columns; ++column) {
      const auto weights = weights_.row(column);
      slopes_ = weights.head(units).array() * (1 - features.head(units).array().square());
      offset(column) = weights.dot(features);
      for (Index at = 0; at < lagged(); ++at) {
        slopes(column, at) = slopes_.dot(projection_.row(at)) + weights(units + at);
        offset(column) -= slopes(column, at) * features(units + at);
      }
      slopes(column, column) += 1;
    }
  }

  double increment(Index column) const { return weights_.row(column).dot(features); }
  double next(Index column) const { return features(units + column) + increment(column); }

  const std::vector<Index> lags;
  const Index columns, units, inputs;
  Eigen::RowVectorXd features;

 private:
  const RowMatrix projection_, weights_;
  Eigen::RowVectorXd slopes_;
};

}  // namespace echocast

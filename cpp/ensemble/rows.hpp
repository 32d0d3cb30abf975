// What the Forecaster's kernels take in, and the array types and statistics that they all use.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <vector>

#include "regression/matrices.hpp"

namespace echocast::ensemble {

using Array = Eigen::ArrayXd;
using Table = Eigen::ArrayXXd;
using Mask = Eigen::Array<bool, Eigen::Dynamic, 1>;
using Indices = std::vector<Index>;
using Codes = Eigen::Array<std::int32_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline constexpr double missing = std::numeric_limits<double>::quiet_NaN();

inline bool within(const Indices& list, Index low, Index high) {
  return std::all_of(list.begin(), list.end(), [=](Index n) { return low <= n && n <= high; });
}

// A stretch of one series. The tables may go on past the values.
struct Rows {
  Array values;      // NaN in a gap
  Mask wild;         // the values that look like typing errors
  Table covariates;  // those known ahead, then those known only up to now
  Table clocks;      // how many of each season have passed
  Codes days;        // the day's number, its weekday, then its codes or -1; no columns if undated

  Index size() const { return covariates.rows(); }
};

template <class List>
Index length(const List& list) {
  return static_cast<Index>(list.size());
}

inline Index largest(const Indices& list) {
  return list.empty() ? 0 : *std::max_element(list.begin(), list.end());
}

inline void expect(bool condition, const char* fault) {
  if (!condition) throw std::invalid_argument(fault);
}

inline std::vector<double> known_of(const Array& values) {
  std::vector<double> known;
  known.reserve(values.size());
  for (const double value : values) {
    if (!std::isnan(value)) known.push_back(value);
  }
  return known;
}

inline double quantile_of_sorted(const std::vector<double>& sorted, double share) {
  const double place = share * (length(sorted) - 1);
  const Index below = static_cast<Index>(place), above = std::min(below + 1, length(sorted) - 1);
  return sorted[below] + (place - below) * (sorted[above] - sorted[below]);
}

// Reorders the values, of which there must be some.
inline double median(std::vector<double>& values) {
  const auto middle = values.begin() + values.size() / 2;
  std::nth_element(values.begin(), middle, values.end());
  return values.size() % 2 ? *middle : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

// Up to `most` of the numbers below `count`, in order. Golden steps keep in time with no season.
inline Indices spread_over(Index count, Index most) {
  Indices chosen;
  for (Index at = 0; at < std::min(count, most); ++at) {
    chosen.push_back(
        count <= most ? at : static_cast<Index>(std::fmod(0.6180339887498949 * at, 1) * count));
  }
  std::sort(chosen.begin(), chosen.end());
  chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
  return chosen;
}

// Fills NaN along straight lines, or else with the last value. Before the first value it repeats
// that.
inline void fill_gaps(Eigen::Ref<Array> values, bool by_lines) {
  Index last = -1;
  for (Index row = 0; row < values.size(); ++row) {
    if (std::isnan(values[row])) continue;
    for (Index gap = last + 1; gap < row; ++gap) {
      const double share = by_lines ? double(gap - last) / (row - last) : 0;
      values[gap] = last < 0 ? values[row] : values[last] + share * (values[row] - values[last]);
    }
    last = row;
  }
  values.tail(values.size() - last - 1) = last < 0 ? 0 : double(values[last]);
}

// Estimates need no more than float32, in which a record then holds them.
template <class Values>
void round_to_float(Values& values) {
  constexpr double limit = std::numeric_limits<float>::max();
  for (double& value : values.reshaped())
    value = static_cast<float>(std::clamp(value, -limit, limit));
}

}  // namespace echocast::ensemble

// Sudden and lasting changes of level. The rows before one are moved to the new level.
#pragma once

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// `cycle` is the series' short season, or 1. More than two breaks are how the series behaves, and a
// break that comes with one in a covariate is that covariate's effect.
inline void level_breaks(Array& values, const Table& covariates, Index cycle) {
  const Index rows = values.size(), window = round_up(7, cycle),
              lasting = std::max<Index>(window, 10);
  if (rows < 4 * window + lasting) return;
  const bool by_factor = !(values <= 0).any();
  const Array scaled = by_factor ? Array(values.log()) : values;
  Array changes = scaled.tail(rows - window) - scaled.head(rows - window);  // from row `window` on
  std::vector<double> known = known_of(changes);
  if (length(known) < rows / 2) return;
  changes -= median(known);
  fill_gaps(changes, true);
  Array jumps(changes.size() - window + 1);
  jumps[0] = changes.head(window).mean();
  for (Index at = 1; at < jumps.size(); ++at)
    jumps[at] = jumps[at - 1] + (changes[at + window - 1] - changes[at - 1]) / window;
  Array sizes = jumps.abs();
  known = known_of(sizes);
  const double usual = median(known), least = std::max(10 * usual, 1e-6 * changes.abs().maxCoeff());

  std::vector<std::pair<Index, double>> breaks;
  for (Index at; sizes.maxCoeff(&at) > std::max(least, 1e-12 * std::abs(scaled[rows - 1]));) {
    const Index row = at + window;
    const bool is_sudden = (changes.segment(at, window) / jumps[at] > 0.4).all();
    if (!is_sudden || rows - row < lasting || length(breaks) == 2) return;
    for (Index column = 0; column < covariates.cols(); ++column) {
      Array covariate = covariates.col(column).head(rows);
      fill_gaps(covariate, true);
      const double shift =
          covariate.segment(row, window).mean() - covariate.segment(at, window).mean();
      if (shift * shift > (covariate - covariate.mean()).square().mean()) return;
    }
    breaks.emplace_back(row, jumps[at]);
    const Index first = std::max<Index>(at - window, 0);
    sizes.segment(first, std::min(at + window + 1, sizes.size()) - first) = 0;
    sizes.maxCoeff(&at);
    if (sizes[at] < std::abs(breaks.front().second) / 3) break;
  }
  for (const auto& [row, jump] : breaks) {
    if (by_factor) {
      values.head(row) *= std::exp(jump);
    } else if ((values < 0).any()) {
      values.head(row) += jump;
    } else {  // counts that touch 0 must stay at or above it
      const double before = Array(values.segment(row - window, window))
                                .unaryExpr([](double v) { return v == v ? v : 0; })
                                .mean();
      if (before > 0 && before + jump > 0.1 * before) values.head(row) *= 1 + jump / before;
    }
  }
}

}  // namespace echocast::ensemble

// Moves weights toward the blend with the least error. Unlike weights by each candidate's own
// error, that favours those whose errors offset each other.
#pragma once

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// What to add to the weights' logarithms, after so many rounds of exponentiated gradient descent on
// the logarithm of the loss. Stopping early keeps the weights spread. `misses` is (cells,
// candidates).
inline Array stacking_bonuses(const Table& misses, const Array& start, bool by_squares,
                              Index rounds) {
  const auto weights_of = [](const Array& logs) { return Array((logs - logs.maxCoeff()).exp()); };
  Array logs = start;
  for (Index round = 0; round < rounds; ++round) {
    const Array weights = weights_of(logs) / weights_of(logs).sum();
    const Array errors = misses.matrix() * weights.matrix();
    const double size = (by_squares ? errors.square().mean() : errors.abs().mean()) + 1e-100;
    const Array slopes = by_squares ? errors : Array((5 * errors / size).max(-1).min(1));
    const Array gradient =
        (misses.matrix().transpose() * slopes.matrix()).array() / (size * errors.size());
    logs -= 2 * (gradient - (gradient * weights).sum()).max(-0.5).min(0.5);
  }
  return logs - start;
}

}  // namespace echocast::ensemble

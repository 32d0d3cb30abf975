// What every job reads and moves on. Axes are (member, time, column).
#pragma once

#include "kernels/readout.hpp"

namespace echocast {

// Step t leads to row start + t of the series, from its rows at each tap and from exog row t.
// If exog fills all the inputs, no tap is read. Only the job Track takes NaN in the series.
template <class Scalar>
struct Run {
  const Network<Scalar>* network;
  Index members = 0, steps = 0, start = 0;
  View<const double, 3> series, exog;
  View<const Scalar, 2> first_state;
  // The normalised rows before `start`, oldest first. If it is absent they come from the series,
  // whose first row also stands for those before it.
  View<const Scalar, 3> first_window;
  // Each may be absent, or be its first_ array.
  View<Scalar, 2> last_state;
  View<Scalar, 3> last_window;

  // For the jobs that predict. The marks start at -1, and become each member's first step with a
  // prediction beyond the limit, and its first outside the usual range.
  const Readout<Scalar>* readout = nullptr;
  std::int64_t *diverged_at = nullptr, *strayed_at = nullptr;

  void mark_in(std::int64_t* two_rows) {
    std::fill_n(two_rows, 2 * members, -1);
    diverged_at = two_rows;
    strayed_at = two_rows + members;
  }
  double cycles() const { return network->cost.unit_lanes * members * steps; }
};

}  // namespace echocast

// One call's arrays: what to read and what to keep. Axes are (member, time, column).
#pragma once

#include <limits>

#include "kernels/view.hpp"

namespace echocast {

// Step t predicts row start + t of the series, from its rows at each tap and from exog row t.
// Where the series has that row, the loop is open and takes it in; past its end the loop is closed
// and takes in the prediction. If exog fills all the inputs, no tap is read.
template <class Scalar>
struct Run {
  Index members = 0, steps = 0, start = 0;
  View<const double, 3> series, exog;
  View<const Scalar, 2> first_state;
  // The normalised rows before `start`, oldest first. If it is absent they come from the series,
  // whose first row also stands for those before it.
  View<const Scalar, 3> first_window;
  // The standard deviation of the noise on each normalised column, each member's key to it, and
  // the number that it knows step 0 by.
  View<const double, 1> noise;
  View<const std::int64_t, 1> noise_keys;
  Index noise_step = 0;
  // Whether NaN in the series stands for the prediction.
  bool bridges = false;

  // Outputs. Each may be absent; a last_ array may be its first_ one.
  View<Scalar, 2> last_state;
  View<Scalar, 3> last_window, predictions, states, inputs;
  // The prediction of step t is kept if `every` divides since_kept + t + 1.
  Index every = 1, since_kept = 0;
  // Each member's first step with a normalised prediction beyond the limit, and its first outside
  // the network's usual range. They start at -1.
  std::int64_t *diverged_at = nullptr, *strayed_at = nullptr;
  Scalar limit = std::numeric_limits<Scalar>::max();

  Index kept_before(Index step) const { return (since_kept + step) / every; }
};

struct MemberRange {
  Index first, count;
};

}  // namespace echocast

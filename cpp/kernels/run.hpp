// One call's arrays: what to read and what to keep. Axes are (member, time, column).
#pragma once

#include <algorithm>
#include <limits>

#include "kernels/view.hpp"

namespace echocast {

// Step t predicts row start + t of the series, from its rows at each lag and from exog row t.
// Where the series has that row, the loop is open and takes it in; past its end the loop is closed
// and takes in the prediction. Rows before the first repeat the first.
template <class Scalar>
struct Run {
  Index members = 0, steps = 0, start = 0;
  std::vector<Index> lags;
  View<const double, 3> series, exog;
  View<const Scalar, 2> first_state;

  // Outputs. Each may be absent; last_state may be first_state.
  View<Scalar, 2> last_state;
  View<Scalar, 3> predictions, states, inputs;
  // Each member's first step with a normalised prediction beyond the limit; starts at -1.
  std::int64_t* diverged_at = nullptr;
  Scalar limit = std::numeric_limits<Scalar>::max();

  Index longest_lag() const {
    return lags.empty() ? 0 : *std::max_element(lags.begin(), lags.end());
  }
};

struct MemberRange {
  Index first, count;
};

}  // namespace echocast

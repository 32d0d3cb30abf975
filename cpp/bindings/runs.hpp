// What every binding that runs a network does first and last.
#pragma once

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "kernels/network.hpp"
#include "kernels/run.hpp"

namespace echocast {

inline constexpr Index most_steps = std::numeric_limits<Index>::max() / 4;

template <class Scalar>
Run<Scalar> start_run(const Network<Scalar>& network, py::handle state, py::handle window,
                      Index steps, py::handle exog, double limit) {
  require(0 <= steps && steps <= most_steps, "steps is out of range");
  Run<Scalar> run;
  run.first_state = view_of<const Scalar, 2>(state, "state", {any_size, network.units});
  run.members = run.first_state.shape[0];
  run.steps = steps;
  run.first_window = optional_view_of<const Scalar, 3>(
      window, "window", {run.members, network.longest_lag, network.outputs()});
  run.exog = optional_view_of<const double, 3>(exog, "exog", {run.members, steps, any_size});
  run.limit = static_cast<Scalar>(std::min<double>(limit, run.limit));
  return run;
}

template <class Scalar>
bool closes_loop(const Network<Scalar>& network, const Run<Scalar>& run) {
  return network.has_readout() && network.taps() && run.first_window &&
         network.taps() + run.exog.shape[2] == network.inputs();
}

// Marks are two rows: diverged_at, then strayed_at.
template <class Scalar>
void attach_marks(Run<Scalar>& run, std::int64_t* marks) {
  std::fill_n(marks, 2 * run.members, -1);
  run.diverged_at = marks;
  run.strayed_at = marks + run.members;
}

template <class Scalar>
py::array new_marks(Run<Scalar>& run) {
  py::array_t<std::int64_t> marks({Index(2), run.members});
  attach_marks(run, marks.mutable_data());
  return std::move(marks);
}

}  // namespace echocast

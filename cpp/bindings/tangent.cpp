#include "kernels/tangent.hpp"

#include "bindings/runs.hpp"
#include "threads/parallel_for.hpp"

namespace echocast {
namespace {

// Fills `growth`, (members, tangents), and returns the marks of the closed loop.
py::array run_tangents(const Network<double>& network, const Readout<double>& readout,
                       py::handle state, py::handle window, Index steps, py::handle exog,
                       py::handle tangent_state, py::handle tangent_window, Index warmup,
                       bool remember, py::handle growth, int threads) {
  CheckedRun run(network, state, window, steps, exog);
  CheckedRun tangents(network, tangent_state, tangent_window, steps, py::none());
  run.close_loop(readout);
  require(bool(tangents.first_window), "tangents need a window");
  require(0 < tangents.members && tangents.members <= (remember ? network.state_size() : 0) +
                                                          network.longest_lag * network.outputs(),
          "there are too few or too many tangents");
  const double zero = 0;
  tangents.exog = {&zero, {tangents.members, steps, run.exog.shape[2]}, {}};
  const auto sums = view_of<double, 2>(growth, "growth", {run.members, tangents.members});
  const py::array marks = run.new_marks();
  without_gil([&](Interrupt& interrupt) {
    parallel_for(run.members, threads, interrupt, [&](Index member) {
      const Eigen::ArrayXd own = sum_growth(run, member, tangents, warmup, remember, interrupt);
      for (Index at = 0; at < own.size(); ++at) sums(member, at) = own(at);
    });
  });
  return marks;
}

}  // namespace

void bind_tangent(py::module_& module) { module.def("run_tangents", run_tangents); }

}  // namespace echocast

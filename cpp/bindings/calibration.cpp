#include "kernels/calibration.hpp"

#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"

namespace echocast {
namespace {

void calibrate_gains(const Network<double>& network, py::handle inputs,
                     const std::vector<Index>& lengths, py::handle gains, Calibration::Rule rule,
                     double learning_rate, double min_gain, double max_gain, double target_mean,
                     double target_spread, Index epochs, Index warmup) {
  const auto rows = view_of<const double, 2>(inputs, "inputs", {any_size, network.own_inputs});
  const auto learned = view_of<double, 2>(gains, "gains", {3, network.units});
  Index left = rows.shape[0];
  for (const Index length : lengths) {
    require(0 < length && length <= left, "lengths must add up to the rows of inputs");
    left -= length;
  }
  require(!lengths.empty() && left == 0, "lengths must add up to the rows of inputs");
  const Calibration plan{rule,        learning_rate, min_gain, max_gain,
                         target_mean, target_spread, epochs,   warmup};
  without_gil(
      [&](Interrupt& interrupt) { calibrate(network, plan, rows, lengths, learned, interrupt); });
}

}  // namespace

void bind_calibration(py::module_& module) {
  using namespace py::literals;
  using Rule = Calibration::Rule;
  py::enum_<Rule>(module, "Rule", py::module_local())
      .value("intrinsic_plasticity", Rule::intrinsic_plasticity)
      .value("local_flow", Rule::local_flow)
      .value("global_flow", Rule::global_flow);
  module.def("calibrate", calibrate_gains, "network"_a, "inputs"_a, "lengths"_a, "gains"_a,
             "rule"_a, "learning_rate"_a, "min_gain"_a, "max_gain"_a, "target_mean"_a,
             "target_spread"_a, "epochs"_a, "warmup"_a);
}

}  // namespace echocast

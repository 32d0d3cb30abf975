#include "bindings/shortcuts.hpp"

namespace echocast {
namespace {

using namespace py::literals;

constexpr Index most_lagged_values = Index(1) << 32;

// Checks its own copy, which no other thread can change afterwards.
Csr csr_from(py::handle row_starts, py::handle columns, py::handle values) {
  const auto starts = view_of<const std::int64_t, 1>(row_starts, "row_starts", {any_size});
  const auto sources = view_of<const std::int64_t, 1>(columns, "columns", {any_size});
  const auto weights = view_of<const double, 1>(values, "values", sources.shape);
  const Index size = starts.shape[0] - 1, links = sources.shape[0];
  require(0 < size && size <= most_units, "the matrix has too few or too many rows");
  Csr matrix{std::vector<std::int64_t>(size + 1), std::vector<std::int32_t>(links),
             std::vector<double>(links)};
  for (Index row = 0; row <= size; ++row) matrix.row_starts[row] = starts(row);
  require(matrix.row_starts.front() == 0 && matrix.row_starts.back() == links &&
              std::is_sorted(matrix.row_starts.begin(), matrix.row_starts.end()),
          "row_starts must rise from 0 to the number of entries");
  for (Index link = 0; link < links; ++link) {
    const std::int64_t column = sources(link);
    require(0 <= column && column < size, "columns must lie inside the matrix");
    matrix.columns[link] = static_cast<std::int32_t>(column);
    matrix.values[link] = weights(link);
  }
  return matrix;
}

std::vector<Scaling> scalings_from(py::handle object, const char* name, Index columns) {
  const auto table = view_of<const double, 2>(object, name, {2, columns});
  std::vector<Scaling> scalings(table.shape[1]);
  for (Index at = 0; at < table.shape[1]; ++at) scalings[at] = {table(0, at), table(1, at)};
  return scalings;
}

std::vector<Tap> taps_from(py::handle object, Index outputs) {
  const auto table = view_of<const std::int64_t, 2>(object, "taps", {any_size, 2});
  std::vector<Tap> taps(table.shape[0]);
  for (Index at = 0; at < table.shape[0]; ++at) {
    const Tap tap = taps[at] = {table(at, 0), table(at, 1)};
    require(0 <= tap.column && tap.column < outputs, "a tap's column is out of range");
    require(0 < tap.lag && tap.lag <= most_lagged_values / outputs, "a lag is out of range");
  }
  return taps;
}

template <class Scalar>
Network<Scalar> make_network(std::shared_ptr<Recurrence<Scalar>> recurrence,
                             py::handle input_weights, py::handle bias, double leak_rate,
                             py::handle input_scaling, py::handle output_scaling,
                             py::handle tap_table) {
  require(recurrence != nullptr, "a network needs a recurrence");
  const Index units = recurrence->order().size();
  const auto weights = view_of<const double, 2>(input_weights, "input_weights", {units, any_size});
  auto outputs = scalings_from(output_scaling, "output_scaling", any_size);
  const auto taps = taps_from(tap_table, static_cast<Index>(outputs.size()));
  require(static_cast<Index>(taps.size()) <= weights.shape[1], "there are more taps than inputs");
  return {recurrence,
          weights,
          view_of<const double, 1>(bias, "bias", {units}),
          leak_rate,
          scalings_from(input_scaling, "input_scaling", weights.shape[1]),
          std::move(outputs),
          taps};
}

template <class Scalar>
Network<Scalar> with_readout(const Network<Scalar>& network, py::handle readout, py::handle range) {
  const Index features = network.units + network.inputs() + 1, outputs = network.outputs();
  const auto bounds = view_of<const double, 2>(range, "usual_range", {2, outputs});
  std::vector<Interval<Scalar>> usual(outputs);
  for (Index at = 0; at < outputs; ++at) {
    usual[at] = {static_cast<Scalar>(bounds(0, at)), static_cast<Scalar>(bounds(1, at))};
  }
  return network.with_readout(view_of<const double, 2>(readout, "readout", {features, outputs}),
                              std::move(usual));
}

// Moves `state` and `window` on in place, and returns the marks.
template <class Scalar>
py::array run_steps(const Network<Scalar>& network, py::handle state, Index steps,
                    py::handle series, Index start, py::handle exog, py::handle predictions,
                    py::handle states, py::handle inputs, py::handle window, py::handle noise,
                    py::handle noise_keys, Index noise_step, bool bridges, Index every,
                    Index since_kept, double limit, int threads) {
  require(threads > 0, "threads must be positive");
  require(0 <= since_kept && since_kept < every && every <= most_steps, "every is out of range");
  require(0 <= noise_step && noise_step <= most_steps, "noise_step is out of range");
  Run<Scalar> run = start_run(network, state, window, steps, exog, limit);
  const Index members = run.members, outputs = network.outputs();
  run.start = start;
  run.bridges = bridges;
  run.every = every;
  run.since_kept = since_kept;
  run.series = optional_view_of<const double, 3>(series, "series", {members, any_size, outputs});
  run.noise = optional_view_of<const double, 1>(noise, "noise", {outputs});
  if (run.noise)
    run.noise_keys = view_of<const std::int64_t, 1>(noise_keys, "noise_keys", {members});
  run.noise_step = noise_step;
  run.last_state = view_of<Scalar, 2>(state, "state", run.first_state.shape);
  run.last_window = optional_view_of<Scalar, 3>(window, "window", run.first_window.shape);
  run.predictions = optional_view_of<Scalar, 3>(predictions, "predictions",
                                                {members, run.kept_before(steps), outputs});
  run.states = optional_view_of<Scalar, 3>(states, "states", {members, steps, network.units});
  run.inputs = optional_view_of<Scalar, 3>(inputs, "inputs", {members, steps, network.inputs()});

  const Index rows = run.series.shape[1], taps = network.inputs() - run.exog.shape[2];
  require(0 <= start && start <= rows, "start must lie inside the series");
  require(taps == 0 || taps == network.taps(), "taps and exog must fill the inputs");
  require(taps == 0 || rows > 0 || run.first_window, "taps need a series or a window");
  const bool stays_open = start + steps <= rows;
  require(!bridges || stays_open, "only an open loop bridges");
  require(network.has_readout() || !(run.predictions || bridges || (taps && !stays_open)),
          "predictions need a readout");

  const py::array marks = new_marks(run);
  const auto work = [&](Interrupt& interrupt) { run_network(network, run, threads, interrupt); };
  // For a few microseconds of work, letting go of the GIL costs more than it gives.
  if (network.cost.unit_lanes * members * steps < 2e4) {
    Interrupt never;
    work(never);
  } else {
    without_gil(work);
  }
  return marks;
}

template <class Scalar>
void bind_precision(py::module_ module) {
  using Matrix = Recurrence<Scalar>;
  // Module-local, because every instruction set's module defines the same C++ types.
  py::class_<Matrix, std::shared_ptr<Matrix>>(module, "Recurrence", py::module_local())
      .def_static("dense",
                  [](py::handle object) {
                    const auto matrix = view_of<const double, 2>(object, "W", {any_size, any_size});
                    require(0 < matrix.shape[0] && matrix.shape[0] <= most_units &&
                                matrix.shape[0] == matrix.shape[1],
                            "W must be square");
                    return std::make_shared<Matrix>(matrix);
                  })
      .def_static("low_rank",
                  [](py::handle diagonal, py::handle left, py::handle right) {
                    const auto entries = view_of<const double, 1>(diagonal, "diagonal", {any_size});
                    const Index size = entries.shape[0];
                    require(0 < size && size <= most_units, "W has too few or too many rows");
                    const auto factor = view_of<const double, 2>(left, "left", {size, any_size});
                    return std::make_shared<Matrix>(LowRank<Scalar>(
                        entries, factor, view_of<const double, 2>(right, "right", factor.shape)));
                  })
      .def_static("sparse", [](py::handle row_starts, py::handle columns, py::handle values,
                               bool use_structure) {
        return std::make_shared<Matrix>(csr_from(row_starts, columns, values), use_structure);
      });

  py::class_<Network<Scalar>>(module, "Network", py::module_local())
      .def(py::init(&make_network<Scalar>))
      .def_property_readonly(
          "recurrence", [](const Network<Scalar>& network) { return network.recurrence->name(); })
      .def_property_readonly("cycles",
                             [](const Network<Scalar>& network) { return network.cost.unit_lanes; })
      .def("with_readout", with_readout<Scalar>)
      .def("run", run_steps<Scalar>, "state"_a, "steps"_a, "series"_a = py::none(), "start"_a = 0,
           "exog"_a = py::none(), "predictions"_a = py::none(), "states"_a = py::none(),
           "inputs"_a = py::none(), "window"_a = py::none(), "noise"_a = py::none(),
           "noise_keys"_a = py::none(), "noise_step"_a = 0, "bridges"_a = false, "every"_a = 1,
           "since_kept"_a = 0, "limit"_a = std::numeric_limits<double>::infinity(), "threads"_a = 1)
      .def("step", step_once<Scalar>)
      .def("run_from_rest", run_from_rest<Scalar>);

  using py::object;
  py::class_<StreamShortcut<Scalar>>(module, "StreamShortcut", py::module_local())
      .def(py::init<object, object, object, object, object, bool, bool, double, double>())
      .def("observe", &StreamShortcut<Scalar>::observe)
      .def("look_ahead", &StreamShortcut<Scalar>::look_ahead);
}

}  // namespace

void bind_network(py::module_& module) {
  bind_precision<double>(module.def_submodule("float64"));
  bind_precision<float>(module.def_submodule("float32"));
}

}  // namespace echocast

#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "kernels/schedule.hpp"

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

template <class Scalar>
Network<Scalar> make_network(std::shared_ptr<Recurrence<Scalar>> recurrence,
                             py::handle input_weights, py::handle bias, double leak_rate,
                             py::handle input_scaling, py::handle output_scaling) {
  require(recurrence != nullptr, "a network needs a recurrence");
  const Index units = recurrence->order().size();
  const auto weights = view_of<const double, 2>(input_weights, "input_weights", {units, any_size});
  return {recurrence,
          weights,
          view_of<const double, 1>(bias, "bias", {units}),
          leak_rate,
          scalings_from(input_scaling, "input_scaling", weights.shape[1]),
          scalings_from(output_scaling, "output_scaling", any_size)};
}

template <class Scalar>
void execute(const Network<Scalar>& network, const Run<Scalar>& run, int threads) {
  require(threads > 0, "threads must be positive");
  const auto work = [&](Interrupt& interrupt) { run_network(network, run, threads, interrupt); };
  // For a few microseconds of work, letting go of the GIL costs more than it gives.
  if (network.cost().unit_lanes * run.members * run.steps < 2e4) {
    Interrupt never;
    work(never);
  } else {
    without_gil(work);
  }
}

// Moves `state` on in place, and returns the step at which each member diverged, or -1.
template <class Scalar>
std::vector<std::int64_t> run_steps(const Network<Scalar>& network, py::handle state, Index steps,
                                    py::handle series, Index start, std::vector<Index> lags,
                                    py::handle exog, py::handle predictions, py::handle states,
                                    py::handle inputs, double limit, int threads) {
  Run<Scalar> run;
  run.last_state = view_of<Scalar, 2>(state, "state", {any_size, network.units});
  run.first_state = view_of<const Scalar, 2>(state, "state", run.last_state.shape);
  const Index members = run.members = run.last_state.shape[0], outputs = network.outputs();
  require(0 <= steps && steps < std::numeric_limits<Index>::max() / 2, "steps is out of range");
  run.steps = steps;
  run.start = start;
  run.lags = std::move(lags);
  run.series = optional_view_of<const double, 3>(series, "series", {members, any_size, outputs});
  run.exog = optional_view_of<const double, 3>(exog, "exog", {members, steps, any_size});
  run.predictions =
      optional_view_of<Scalar, 3>(predictions, "predictions", {members, steps, outputs});
  run.states = optional_view_of<Scalar, 3>(states, "states", {members, steps, network.units});
  run.inputs = optional_view_of<Scalar, 3>(inputs, "inputs", {members, steps, network.inputs()});
  run.limit = static_cast<Scalar>(std::min<double>(limit, run.limit));

  const Index rows = run.series.shape[1], lagged = static_cast<Index>(run.lags.size()) * outputs;
  require(0 <= start && start <= rows, "start must lie inside the series");
  require(run.lags.empty() || (rows > 0 && outputs > 0), "lags need a series");
  for (const Index lag : run.lags) {
    require(0 < lag && lag <= most_lagged_values / outputs, "a lag is out of range");
  }
  require(lagged + run.exog.shape[2] == network.inputs(), "lags and exog must fill the inputs");
  require(network.has_readout() || (!run.predictions && (!lagged || start + steps <= rows)),
          "predictions need a readout");

  std::vector<std::int64_t> diverged_at(members, -1);
  run.diverged_at = diverged_at.data();
  execute(network, run, threads);
  return diverged_at;
}

// Empty unless `object` is a plain ndarray of that type and height, whose values need no closer
// look.
template <class Value>
View<const Value, 2> plain_matrix(py::handle object, Index rows) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_ ||
      !py::array_t<Value, 0>::check_(object)) {
    return {};
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (array.ndim() != 2 || array.shape(0) != rows || !is_aligned(array)) return {};
  return view_of<const Value, 2>(object, "", {rows, any_size});
}

template <class Value>
bool all_finite(View<Value, 2> table) {
  bool finite = true;
  for (Index column = 0; column < table.shape[1]; ++column) {
    for (Index row = 0; row < table.shape[0]; ++row) finite &= std::isfinite(table(row, column));
  }
  return finite;
}

// The short way through one step, for members in columns. All of u is given, so it runs as exog
// with no lags. Returns None for whatever needs `run`: arrays to convert or refuse, or work for
// threads.
template <class Scalar>
py::object step_once(const Network<Scalar>& network, py::handle u, py::handle r, double limit) {
  require(network.has_readout(), "predictions need a readout");
  const auto inputs = plain_matrix<double>(u, network.inputs());
  const auto state = plain_matrix<Scalar>(r, network.units);
  const Index members = inputs.shape[1];
  if (members == 0 || members != state.shape[1] ||
      network.cost().unit_lanes * members >= cycles_for_a_thread || !all_finite(inputs) ||
      !all_finite(state)) {
    return py::none();
  }

  py::array_t<Scalar> prediction({network.outputs(), members}), next({network.units, members});
  std::vector<std::int64_t> diverged_at(members, -1);
  Run<Scalar> run;
  run.members = members;
  run.steps = 1;
  run.limit = static_cast<Scalar>(limit);
  run.exog = {
      inputs.data, {members, 1, network.inputs()}, {inputs.strides[1], 0, inputs.strides[0]}};
  run.first_state = {state.data, {members, network.units}, {state.strides[1], state.strides[0]}};
  run.last_state = {next.mutable_data(), run.first_state.shape, {1, members}};
  run.predictions = {prediction.mutable_data(), {members, 1, network.outputs()}, {1, 0, members}};
  run.diverged_at = diverged_at.data();
  execute(network, run, 1);
  if (*std::max_element(diverged_at.begin(), diverged_at.end()) >= 0) return py::none();
  return py::make_tuple(std::move(prediction), std::move(next));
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
      .def("with_readout",
           [](const Network<Scalar>& network, py::handle readout) {
             const Index features = network.units + network.inputs() + 1;
             return network.with_readout(
                 view_of<const double, 2>(readout, "readout", {features, network.outputs()}));
           })
      .def("run", run_steps<Scalar>, "state"_a, "steps"_a, "series"_a = py::none(), "start"_a = 0,
           "lags"_a = std::vector<Index>{}, "exog"_a = py::none(), "predictions"_a = py::none(),
           "states"_a = py::none(), "inputs"_a = py::none(),
           "limit"_a = std::numeric_limits<double>::infinity(), "threads"_a = 1)
      .def("step", step_once<Scalar>);
}

}  // namespace

void bind_network(py::module_& module) {
  bind_precision<double>(module.def_submodule("float64"));
  bind_precision<float>(module.def_submodule("float32"));
}

}  // namespace echocast

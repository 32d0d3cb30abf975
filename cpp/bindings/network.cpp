#include "bindings/estimating_shortcuts.hpp"

namespace echocast {
namespace {

constexpr Index most_lagged_values = Index(1) << 32;

// Checks its own copy, which no other thread can change afterwards.
Csr csr_from(py::handle row_starts, py::handle columns, py::handle values) {
  const auto starts = view_of<const std::int64_t, 1>(row_starts, "row_starts", {any_size});
  const auto sources = view_of<const std::int64_t, 1>(columns, "columns", {any_size});
  const auto weights = view_of<const double, 1>(values, "values", sources.shape);
  const Index size = starts.shape[0] - 1, links = sources.shape[0];
  require(0 <= size && size <= most_units, "the matrix has too few or too many rows");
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
Reservoir<Scalar> make_reservoir(std::shared_ptr<Recurrence<Scalar>> recurrence,
                                 py::handle input_weights, py::handle bias, double leak_rate) {
  require(recurrence != nullptr, "a network needs a recurrence");
  const Index units = recurrence->order().size();
  return {recurrence, view_of<const double, 2>(input_weights, "input_weights", {units, any_size}),
          view_of<const double, 1>(bias, "bias", {units}), leak_rate};
}

// The recurrence, input weights, bias and leak rate.
template <class Scalar>
using ReservoirTuple =
    std::tuple<std::shared_ptr<Recurrence<Scalar>>, py::object, py::object, double>;
// As in Field.
template <class Scalar>
using FieldTuple = std::tuple<py::object, py::object, bool, std::vector<ReservoirTuple<Scalar>>>;

std::vector<std::int32_t> indices_from(View<const std::int64_t, 2> table, Index low, Index end) {
  std::vector<std::int32_t> indices;
  for (Index row = 0; row < table.shape[0]; ++row) {
    for (Index at = 0; at < table.shape[1]; ++at) {
      require(low <= table(row, at) && table(row, at) < std::min(end, most_units),
              "a patch reaches outside its field");
      indices.push_back(static_cast<std::int32_t>(table(row, at)));
    }
  }
  return indices;
}

template <class Scalar>
Field<Scalar> field_from(const FieldTuple<Scalar>& parts, const Reservoir<Scalar>& first,
                         Index inputs, Index outputs) {
  const auto& [read_table, write_table, shares_readout, others] = parts;
  const Index own_inputs = first.input_weights.columns();
  const auto reads = view_of<const std::int64_t, 2>(read_table, "reads", {any_size, own_inputs});
  const Index patches = reads.shape[0];
  const auto writes = view_of<const std::int64_t, 2>(write_table, "writes", {patches, any_size});
  require(outputs > 0 && writes.size() == outputs, "the patches must cover the columns");
  Field<Scalar> field{patches,
                      indices_from(reads, -1, inputs),
                      indices_from(writes, 0, outputs),
                      shares_readout,
                      {},
                      {}};
  auto columns = field.writes;
  std::sort(columns.begin(), columns.end());
  require(std::unique(columns.begin(), columns.end()) == columns.end(),
          "two patches predict one column");
  require(others.empty() || (!shares_readout && static_cast<Index>(others.size()) == patches - 1),
          "patches have one reservoir, or each has its own and its own readout");
  for (const auto& other : others) {
    const auto& made = field.reservoirs.emplace_back(std::apply(make_reservoir<Scalar>, other));
    require(made.units == first.units && made.input_weights.columns() == own_inputs,
            "the reservoirs must be of one size");
  }
  return field;
}

Features features_from(const std::string& name) {
  if (name == "squared") return Features::squared;
  if (name == "quadratic") return Features::quadratic;
  require(name == "linear", "features must be linear, squared or quadratic");
  return Features::linear;
}

template <class Scalar>
Network<Scalar> make_network(std::shared_ptr<Recurrence<Scalar>> recurrence,
                             py::handle input_weights, py::handle bias, double leak_rate,
                             py::handle input_scaling, py::handle output_scaling,
                             py::handle tap_table, const std::string& features,
                             const std::optional<FieldTuple<Scalar>>& layout, py::handle held) {
  auto reservoir = make_reservoir(recurrence, input_weights, bias, leak_rate);
  auto inputs = scalings_from(input_scaling, "input_scaling",
                              layout ? any_size : reservoir.input_weights.columns());
  auto outputs = scalings_from(output_scaling, "output_scaling", any_size);
  auto taps = taps_from(tap_table, static_cast<Index>(outputs.size()));
  require(taps.size() <= inputs.size(), "there are more taps than inputs");
  Field<Scalar> field;
  if (layout) field = field_from(*layout, reservoir, inputs.size(), outputs.size());
  const auto values =
      optional_view_of<const double, 1>(held, "held", {static_cast<Index>(outputs.size())});
  require(!values || layout, "only a field holds columns");
  for (Index column = 0; column < values.shape[0]; ++column) {
    if (!std::isnan(values(column)))
      field.held.emplace_back(column, static_cast<Scalar>(values(column)));
  }
  return {std::move(reservoir), std::move(inputs),       std::move(outputs),
          std::move(taps),      features_from(features), std::move(field)};
}

template <class Scalar>
Readout<Scalar> make_readout(const Network<Scalar>& network, py::handle weights,
                             py::handle usual_range, double limit) {
  const Index features = network.units + network.input_features + 1, outputs = network.outputs();
  const Index count = network.field.shares_readout ? any_size : network.patches();
  const auto stack =
      view_of<const double, 3>(weights, "weights", {count, features, network.own_outputs});
  const auto bounds = view_of<const double, 2>(usual_range, "usual_range", {2, outputs});
  require(stack.size() > 0, "a readout needs weights");
  Readout<Scalar> readout(network, stack);
  for (Index at = 0; at < outputs; ++at) {
    readout.usual_range.push_back(
        {static_cast<Scalar>(bounds(0, at)), static_cast<Scalar>(bounds(1, at))});
  }
  readout.limit = static_cast<Scalar>(std::min<double>(limit, std::numeric_limits<Scalar>::max()));
  return readout;
}

template <class Scalar>
void bind_precision(py::module_ module) {
  using Matrix = Recurrence<Scalar>;
  using py::arg;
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
      .def(py::init(&make_network<Scalar>), arg(), arg(), arg(), arg(), arg(), arg(), arg(),
           arg("features") = "linear", arg("field") = py::none(), arg("held") = py::none())
      .def_property_readonly(
          "recurrence", [](const Network<Scalar>& network) { return network.recurrence->name(); })
      .def_property_readonly("cycles",
                             [](const Network<Scalar>& network) { return network.cost.unit_lanes; })
      .def("drive", drive<Scalar>)
      .def("open_loop", open_loop<Scalar>)
      .def("track", track<Scalar>)
      .def("closed_loop", closed_loop<Scalar>)
      .def("step", step<Scalar>);

  py::class_<Readout<Scalar>>(module, "Readout", py::module_local())
      .def(py::init(&make_readout<Scalar>));

  using py::object;
  py::class_<Shortcuts<Scalar>>(module, "Shortcuts", py::module_local())
      .def(py::init<object, object, double>())
      .def("step", &Shortcuts<Scalar>::step)
      .def("predict", &Shortcuts<Scalar>::predict)
      .def("forecast", &Shortcuts<Scalar>::forecast);

  py::class_<StreamShortcuts<Scalar>>(module, "StreamShortcuts", py::module_local())
      .def(py::init<const Shortcuts<Scalar>&, object, object, object, object, StreamAxes>())
      .def("observe", &StreamShortcuts<Scalar>::observe)
      .def("forecast", &StreamShortcuts<Scalar>::forecast)
      .def("advance", &StreamShortcuts<Scalar>::advance);
}

}  // namespace

void bind_network(py::module_& module) {
  bind_precision<double>(module.def_submodule("float64"));
  bind_precision<float>(module.def_submodule("float32"));

  using py::arg;
  module.def("run_filters", run_filters, arg(), arg(), arg(), arg(), arg(), arg(), arg(), arg(),
             arg("localisation") = py::none());
  module.def("ensemble_means", ensemble_means);
  module.def("learn", learn);
  py::class_<EstimatingShortcuts, StreamShortcuts<double>>(module, "EstimatingShortcuts",
                                                           py::module_local())
      .def(py::init<const StreamShortcuts<double>&>())
      .def("use_filters", &EstimatingShortcuts::use_filters)
      .def("use_learner", &EstimatingShortcuts::use_learner)
      .def("assimilate", &EstimatingShortcuts::assimilate)
      .def("learn", &EstimatingShortcuts::learn);
}

}  // namespace echocast

#include "estimation/filter.hpp"

#include "bindings/runs.hpp"

namespace echocast {
namespace {

// The ensembles' states and windows; their ages and rows of warming; surprises; latest values.
using FilterTuple = std::tuple<py::object, py::object, py::object, py::object, py::object>;
using ResultsTuple = std::tuple<py::object, py::object, py::object>;  // as in FilterResults

template <int rank>
View<double, rank - 1> part_of(View<double, rank> view, Index member) {
  return view ? view[member] : View<double, rank - 1>{};
}

// Moves a filter for each series on in place.
void run_filters(const Network<double>& network, const Readout<double>& readout,
                 const FilterTuple& filters, py::handle rows, py::handle exog, py::handle errors,
                 const ResultsTuple& results, int threads) {
  const Index columns = network.outputs();
  const auto measured = view_of<const double, 3>(rows, "rows", {any_size, any_size, columns});
  const Index count = measured.shape[0], steps = measured.shape[1];
  const auto states =
      view_of<double, 3>(std::get<0>(filters), "states", {count, any_size, network.units});
  const Index size = states.shape[1];
  const auto windows = view_of<double, 4>(std::get<1>(filters), "windows",
                                          {count, size, network.longest_lag, columns});
  const auto counts = view_of<std::int64_t, 2>(std::get<2>(filters), "counts", {count, 2});
  const auto surprises = view_of<double, 1>(std::get<3>(filters), "surprises", {count});
  const auto latest = view_of<double, 2>(std::get<4>(filters), "latest", {count, columns});
  const auto known = optional_view_of<const double, 3>(exog, "exog", {count, steps, any_size});
  const auto sizes = view_of<const double, 2>(errors, "errors", {2, columns});
  const auto predictions =
      optional_view_of<double, 3>(std::get<0>(results), "predictions", measured.shape);
  const auto estimates =
      optional_view_of<double, 3>(std::get<1>(results), "estimates", measured.shape);
  const auto features =
      optional_view_of<double, 3>(std::get<2>(results), "features", {count, steps, any_size});
  require(size > 0 && size % 8 == 0, "an ensemble's size must be a multiple of 8");
  require(network.taps() > 0 && network.taps() + known.shape[2] == network.inputs(),
          "feedback needs taps and their exog");
  require(features.shape[2] <= network.units + network.inputs(), "there are too many features");
  require(readout.fits(network) && (readout.count() == 1 || readout.count() == count),
          "there must be one readout of this network, or one for each series");
  require(threads > 0, "threads must be positive");

  if (network.cost.unit_lanes * size * count * steps < cycles_for_a_thread) threads = 1;
  without_gil([&](Interrupt& interrupt) {
    parallel_for(count, threads, interrupt, [&](Index at) {
      Run<double> run{&network, size, steps};
      std::optional<Readout<double>> own;
      run.readout = readout.count() == 1 ? &readout : &own.emplace(readout, at);
      run.first_state = (run.last_state = states[at]).read_only();
      run.first_window = (run.last_window = windows[at]).read_only();
      if (known) {
        run.exog = {
            known[at].data, {size, steps, known.shape[2]}, {0, known.strides[1], known.strides[2]}};
      }
      Filter filter(run, {counts(at, 0), counts(at, 1), surprises(at), latest[at]},
                    {sizes[0], sizes[1]});
      filter.take(measured[at],
                  {part_of(predictions, at), part_of(estimates, at), part_of(features, at)},
                  interrupt);
    });
  });
}

}  // namespace

void bind_filter(py::module_& module) { module.def("run_filters", run_filters); }

}  // namespace echocast

// A Kalman filter for each series, on arrays that Python owns.
#pragma once

#include "bindings/runs.hpp"
#include "estimation/filter.hpp"

namespace echocast {

// The ensembles' states and windows; their ages and rows of warming; surprises; latest values.
using FilterTuple = std::tuple<py::object, py::object, py::object, py::object, py::object>;
using ResultsTuple = std::tuple<py::object, py::object, py::object>;  // as in FilterResults
using LocalisationTuple = std::tuple<py::object, py::object, py::object>;

struct CheckedFilters {
  const Network<double>& network;
  View<double, 3> states;
  Index count, size;
  View<double, 4> windows;
  View<std::int64_t, 2> counts;
  View<double, 1> surprises;
  View<double, 2> latest;
  View<const double, 2> errors;
  Localisation localisation;

  CheckedFilters(const Network<double>& of, const FilterTuple& parts, py::handle deviations)
      : network(of),
        states(view_of<double, 3>(std::get<0>(parts), "states",
                                  {any_size, any_size, of.state_size()})),
        count(states.shape[0]),
        size(states.shape[1]),
        windows(view_of<double, 4>(std::get<1>(parts), "windows",
                                   {count, size, of.longest_lag, of.outputs()})),
        counts(view_of<std::int64_t, 2>(std::get<2>(parts), "counts", {count, 2})),
        surprises(view_of<double, 1>(std::get<3>(parts), "surprises", {count})),
        latest(view_of<double, 2>(std::get<4>(parts), "latest", {count, of.outputs()})),
        errors(view_of<const double, 2>(deviations, "errors", {2, of.outputs()})) {
    require(size > 0 && size % 8 == 0, "an ensemble's size must be a multiple of 8");
  }

  void localise(const LocalisationTuple& tables) {
    const auto& [nearby, weights, patch_at] = tables;
    const Index columns = network.outputs();
    localisation.nearby = view_of<const std::int64_t, 2>(nearby, "nearby", {columns, any_size});
    localisation.weights =
        view_of<const double, 1>(weights, "weights", {localisation.nearby.shape[1]});
    localisation.patch_at = view_of<const std::int64_t, 1>(patch_at, "patch_at", {columns});
    for (Index column = 0; column < columns; ++column) {
      require(localisation.patch_at(column) < network.patches(), "a patch is out of range");
    }
    for (Index column = 0; column < columns; ++column) {
      for (Index at = 0; at < localisation.nearby.shape[1]; ++at) {
        require(localisation.nearby(column, at) < columns, "a nearby column is out of range");
      }
    }
  }

  double cycles(Index steps) const { return network.cost.unit_lanes * size * count * steps; }

  // Moves one series' filter on in place. `exog` has those of all series, and may be absent.
  void take(Index at, const Readout<double>& readout, View<const double, 2> rows,
            View<const double, 3> exog, FilterResults results, Interrupt& interrupt) const {
    Run<double> run{&network, size, rows.shape[0]};
    std::optional<Readout<double>> own;
    run.readout = readout.count() == 1 ? &readout : &own.emplace(readout, at);
    run.first_state = (run.last_state = states[at]).read_only();
    run.first_window = (run.last_window = windows[at]).read_only();
    if (exog) {
      run.exog = {
          exog[at].data, {size, run.steps, exog.shape[2]}, {0, exog.strides[1], exog.strides[2]}};
    }
    Filter filter(run, {counts(at, 0), counts(at, 1), surprises(at), latest[at]},
                  {errors[0], errors[1]}, localisation);
    filter.take(rows, results, interrupt);
  }
};

// Of contiguous (members, values), added in order, so that no caller rounds differently.
inline void mean_of_members(const double* members, Index size, Index values, double* mean) {
  auto sums = Eigen::ArrayXd::Map(mean, values);
  sums.setZero();
  for (Index at = 0; at < size; ++at) sums += Eigen::ArrayXd::Map(members + at * values, values);
  sums /= static_cast<double>(size);
}

inline py::array ensemble_means(py::handle ensembles) {
  const auto all = view_of<const double, 3>(ensembles, "ensembles", {any_size, any_size, any_size});
  require(is_contiguous(ensembles), "ensembles must be contiguous");
  const auto [count, size, values] = all.shape;
  py::array_t<double> means({count, values});
  for (Index at = 0; at < count; ++at) {
    mean_of_members(all.data + at * size * values, size, values,
                    means.mutable_data() + at * values);
  }
  return std::move(means);
}

inline void run_filters(const Network<double>& network, const Readout<double>& readout,
                        const FilterTuple& parts, py::handle rows, py::handle exog,
                        py::handle errors, const ResultsTuple& results, int threads,
                        const std::optional<LocalisationTuple>& localisation) {
  CheckedFilters filters(network, parts, errors);
  require(bool(localisation) == bool(network.field), "a field, and only that, needs localisation");
  if (localisation) filters.localise(*localisation);
  const Index count = filters.count;
  const auto measured =
      view_of<const double, 3>(rows, "rows", {count, any_size, network.outputs()});
  const Index steps = measured.shape[1];
  const auto known = optional_view_of<const double, 3>(exog, "exog", {count, steps, any_size});
  const auto predictions =
      optional_view_of<double, 3>(std::get<0>(results), "predictions", measured.shape);
  const auto estimates =
      optional_view_of<double, 3>(std::get<1>(results), "estimates", measured.shape);
  const auto features =
      optional_view_of<double, 3>(std::get<2>(results), "features", {count, steps, any_size});
  require(network.taps() > 0 && network.taps() + known.shape[2] == network.inputs(),
          "feedback needs taps and their exog");
  require(features.shape[2] <= (network.field ? 0 : network.units + network.input_features),
          "there are too many features");
  require(readout.fits(network) && (readout.count() == 1 || readout.count() == count),
          "there must be one readout of this network, or one for each series");
  require(threads > 0, "threads must be positive");

  if (filters.cycles(steps) < cycles_for_a_thread) threads = 1;
  without_gil([&](Interrupt& interrupt) {
    parallel_for(count, threads, interrupt, [&](Index at) {
      const auto own = [at](View<double, 3> all) { return all ? all[at] : View<double, 2>{}; };
      filters.take(at, readout, measured[at], known,
                   {own(predictions), own(estimates), own(features)}, interrupt);
    });
  });
}

}  // namespace echocast

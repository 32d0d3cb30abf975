#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "estimation/smoother.hpp"

namespace echocast {
namespace {

using MapTuple = std::tuple<std::vector<Index>, py::object, py::object>;  // as DelayMap takes them
using StretchTuple = std::tuple<py::object, py::object, py::object, Index, Index>;

RowMatrix copy_of(View<const double, 2> view) {
  return RowMatrix::NullaryExpr(view.shape[0], view.shape[1],
                                [&](Index row, Index column) { return view(row, column); });
}

// A map and a stretch that fit each other.
struct Problem {
  DelayMap map;
  Stretch stretch;

  Problem(const MapTuple& parts, const StretchTuple& rows)
      : map(std::get<0>(parts),
            copy_of(
                view_of<const double, 2>(std::get<1>(parts), "projection", {any_size, any_size})),
            copy_of(
                view_of<const double, 2>(std::get<2>(parts), "weights", {any_size, any_size}))) {
    const auto& lags = map.lags;
    require(!lags.empty() && lags[0] == 1 && lags.back() <= 1000 &&
                std::is_sorted(lags.begin(), lags.end()),
            "lags must rise from 1");
    require(map.columns > 0 && map.units % 8 == 0 && map.lagged() <= map.inputs &&
                map.features.size() == map.units + map.inputs + 1,
            "the weights do not fit the projection");
    const auto& [values, covariates, estimate, first, end] = rows;
    const auto measured = view_of<const double, 2>(values, "measured", {any_size, map.columns});
    const Index count = measured.shape[0];
    require(0 <= first && first <= end && end <= count, "first and end must lie in the rows");
    stretch = {
        measured,
        view_of<const double, 2>(covariates, "covariates", {count, map.inputs - map.lagged()}),
        view_of<const double, 2>(estimate, "estimate", measured.shape), first, end};
  }

  Index rows() const { return stretch.end - stretch.first; }

  Smoother smoother(py::handle variances, double leeway) {
    return {map, stretch, view_of<const double, 2>(variances, "variances", {2, map.columns}),
            leeway};
  }
};

// The map's features at each row of the estimate from `first` on, then the row's increments.
py::array map_rows(const MapTuple& parts, const StretchTuple& rows) {
  Problem problem(parts, rows);
  DelayMap& map = problem.map;
  const Stretch& stretch = problem.stretch;
  require(stretch.first >= map.lags.back(), "the first row needs all of its lags");
  py::array_t<double> table({problem.rows(), map.features.size() + map.columns});
  double* next = table.mutable_data();
  without_gil([&](Interrupt&) {
    for (Index row = stretch.first; row < stretch.end; ++row) {
      const auto value = [&](Index lag, Index column) {
        return stretch.estimate(row - lag, column);
      };
      map.evaluate(value, stretch.covariates[row]);
      next = std::copy_n(map.features.data(), map.features.size(), next);
      for (Index at = 0; at < map.columns; ++at) *next++ = value(0, at) - value(1, at);
    }
  });
  return std::move(table);
}

py::array smooth(const MapTuple& parts, const StretchTuple& rows, py::handle variances,
                 py::handle scores, double leeway) {
  Problem problem(parts, rows);
  Smoother smoother = problem.smoother(variances, leeway);
  const auto sums = view_of<double, 3>(scores, "scores", {2, 2, problem.map.columns});
  py::array_t<double> smoothed({problem.rows(), problem.map.columns});
  const auto out = view_of<double, 2>(smoothed, "smoothed", {any_size, any_size});
  without_gil([&](Interrupt&) { smoother.smooth(out, sums); });
  return std::move(smoothed);
}

py::tuple whitened_rows(const MapTuple& parts, const StretchTuple& rows, py::handle variances,
                        py::handle scales) {
  Problem problem(parts, rows);
  Smoother smoother = problem.smoother(variances, 0);
  const Index columns = problem.map.columns, width = columns * problem.map.features.size() + 1;
  const auto units = view_of<const double, 1>(scales, "scales", {columns});
  py::array_t<double> design({problem.rows() * columns, width});
  Eigen::Map<RowMatrix> out(design.mutable_data(), problem.rows() * columns, width);
  double logarithms = 0;
  without_gil([&](Interrupt&) { logarithms = smoother.regress(units, out); });
  return py::make_tuple(design, logarithms);
}

}  // namespace

void bind_smoother(py::module_& module) {
  module.def("map_rows", map_rows);
  module.def("smooth", smooth);
  module.def("whitened_rows", whitened_rows);
}

}  // namespace echocast

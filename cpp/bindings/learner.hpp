// A readout that learns, on arrays that Python owns.
#pragma once

#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "estimation/learner.hpp"

namespace echocast {

// The packed factor, its pivots, their floors, the guide and the sums, as in Learner.
using LearnerTuple = std::tuple<py::object, py::object, py::object, py::object, py::object>;
using PenaltyTuple = std::tuple<py::object, double, double>;  // anchor, least_penalty, caution

inline double* plain_vector(py::handle object, const char* name, Index size) {
  const auto view = view_of<double, 1>(object, name, {size});
  require(size < 2 || view.strides[0] == 1, "the vectors of a learner must be contiguous");
  return view.data;
}

inline Learner checked_learner(const LearnerTuple& parts, const PenaltyTuple& penalty) {
  const auto& [packed, pivots, floors, guide_array, totals] = parts;
  const auto& [anchor, least, caution] = penalty;
  const auto guide = view_of<double, 2>(guide_array, "guide", {any_size, any_size});
  const auto sums = view_of<double, 1>(totals, "sums", {3});
  const Index features = guide.shape[0];
  const Index width = round_up(features + guide.shape[1], PackedFactor::align);
  require(guide.size() > 0, "there is nothing to learn");
  const PackedFactor factor{plain_vector(packed, "factor", PackedFactor::size(features, width)),
                            plain_vector(pivots, "pivots", features), features, width};
  return {factor,
          plain_vector(floors, "floors", features),
          view_of<const double, 2>(anchor, "anchor", guide.shape),
          guide,
          least,
          caution,
          sums(0),
          sums(1),
          sums(2)};
}

// Moves the learner on in place, and returns the weights.
inline py::array learn(const LearnerTuple& parts, const PenaltyTuple& penalty, py::handle table,
                       py::handle forgetting, Index round, Index rows_before) {
  Learner learner = checked_learner(parts, penalty);
  const auto [features, targets] = learner.guide.shape;
  const auto rows = view_of<const double, 2>(table, "rows", {any_size, features + targets});
  require(round > 0 && rows_before >= 0, "a round must have rows");
  require(rows.shape[0] == 0 || rows.strides[1] == 1, "each row must be contiguous");
  const double* shares = plain_vector(forgetting, "forgetting", rows.shape[0]);
  Weights weights;
  without_gil([&](Interrupt& interrupt) {
    weights = learner.learn(rows, shares, round, rows_before % round, interrupt);
  });
  return py::array_t<double, py::array::f_style>({features, targets}, weights.data());
}

}  // namespace echocast

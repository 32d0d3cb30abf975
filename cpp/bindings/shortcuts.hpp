// Short ways through the calls that scripts make millions of times, on a few rows each.
//
// They hold the GIL throughout. Each gives up, having changed nothing, on whatever needs the long
// way: arrays to convert or refuse, a prediction to report, or enough work for threads.
#pragma once

#include <optional>

#include "bindings/runs.hpp"
#include "kernels/schedule.hpp"

namespace echocast {

// Nothing unless `object` is a plain, aligned ndarray of that type.
template <class Value>
std::optional<py::array> plain_array(py::handle object) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_ ||
      !py::array_t<Value, 0>::check_(object)) {
    return std::nullopt;
  }
  auto array = py::reinterpret_borrow<py::array>(object);
  return is_aligned(array) ? std::optional(std::move(array)) : std::nullopt;
}

// The matrix (rows, members) as (members, 1, rows), or else an empty view.
template <class Value>
View<const Value, 3> members_in_columns(py::handle object, Index rows) {
  const auto array = plain_array<Value>(object);
  if (!array || array->ndim() != 2 || array->shape(0) != rows) return {};
  const auto matrix = view_of<const Value, 2>(object, "", {rows, any_size});
  return {matrix.data, {matrix.shape[1], 1, rows}, {matrix.strides[1], 0, matrix.strides[0]}};
}

// A float64 array as (member, time, column), or else an empty view. Of the last two axes one may be
// left out: the columns if `flat`, and otherwise time.
inline View<const double, 3> rows_of(py::handle object, bool batched, bool flat) {
  const auto array = plain_array<double>(object);
  const Index axes = array ? array->ndim() - batched : 0;
  if (axes != 1 && axes != 2) return {};
  View<const double, 3> rows{static_cast<const double*>(array->data()), {1, 1, 1}, {}};
  const bool present[] = {batched, axes == 2 || flat, axes == 2 || !flat};
  for (int axis = 0, from = 0; axis < 3; ++axis) {
    if (!present[axis]) continue;
    rows.shape[axis] = array->shape()[from];
    rows.strides[axis] = array->strides()[from++] / static_cast<Index>(sizeof(double));
  }
  return rows;
}

// 0 unless it is a plain int; negative if that is too large.
inline Index count_of(py::handle object) {
  int overflow;
  return PyLong_CheckExact(object.ptr()) ? PyLong_AsLongAndOverflow(object.ptr(), &overflow) : 0;
}

// A new array for the run's predictions, without the axes that the caller does not use.
template <class Scalar>
py::array new_predictions(Run<Scalar>& run, Index columns, bool batched, bool flat) {
  const std::array<Index, 3> shape{run.members, run.steps, columns};
  py::array_t<Scalar> rows(py::array::ShapeContainer(shape.begin() + !batched, shape.end() - flat));
  run.predictions = {rows.mutable_data(), shape, {run.steps * columns, columns, 1}};
  return std::move(rows);
}

template <class Value>
bool all_within(View<Value, 3> values, double largest) {
  bool within = true;
  for (Index member = 0; member < values.shape[0]; ++member) {
    for (Index row = 0; row < values.shape[1]; ++row) {
      for (Index column = 0; column < values.shape[2]; ++column) {
        within &= std::abs(values(member, row, column)) <= largest;
      }
    }
  }
  return within;
}

template <class Scalar>
bool is_short(const Network<Scalar>& network, Index members, Index steps) {
  return members > 0 && steps > 0 &&
         network.cost.unit_lanes * members * steps < cycles_for_a_thread;
}

// Says whether all stayed within the limit, and within the usual range.
template <class Scalar>
std::pair<bool, bool> run_briefly(const Network<Scalar>& network, Run<Scalar>& run,
                                  std::vector<std::int64_t>& marks) {
  marks.resize(2 * run.members);
  attach_marks(run, marks.data());
  Interrupt never;
  run_network(network, run, 1, never);
  const auto unmarked = [&](auto* row) { return *std::max_element(row, row + run.members) < 0; };
  return {unmarked(run.diverged_at), unmarked(run.strayed_at)};
}

// One step for members in columns: (prediction, next state), or None.
template <class Scalar>
py::object step_once(const Network<Scalar>& network, py::handle u, py::handle r, double limit) {
  require(network.has_readout(), "predictions need a readout");
  constexpr double largest = std::numeric_limits<double>::max();
  const auto inputs = members_in_columns<double>(u, network.inputs());
  const auto state = members_in_columns<Scalar>(r, network.units);
  const Index members = inputs.shape[0];
  if (members != state.shape[0] || !is_short(network, members, 1) || !all_within(inputs, largest) ||
      !all_within(state, largest)) {
    return py::none();
  }

  py::array_t<Scalar> prediction({network.outputs(), members}), next({network.units, members});
  Run<Scalar> run;
  run.members = members;
  run.steps = 1;
  run.limit = static_cast<Scalar>(limit);
  run.exog = inputs;
  run.first_state = {state.data, {members, network.units}, {state.strides[0], state.strides[2]}};
  run.last_state = {next.mutable_data(), run.first_state.shape, {1, members}};
  run.predictions = {prediction.mutable_data(), {members, 1, network.outputs()}, {1, 0, members}};
  std::vector<std::int64_t> marks;
  if (!run_briefly(network, run, marks).first) return py::none();
  return py::make_tuple(std::move(prediction), std::move(next));
}

// From rest through one series: its predictions if `steps` is None, and otherwise the forecast of
// that many steps after it. Or None.
template <class Scalar>
py::object run_from_rest(const Network<Scalar>& network, py::handle series, py::handle steps,
                         double limit, double largest) {
  require(network.has_readout(), "predictions need a readout");
  Run<Scalar> run;
  run.series = rows_of(series, false, true);
  const Index rows = run.series.shape[1], ahead = steps.is_none() ? 1 : count_of(steps);
  if (network.taps() != network.inputs() || run.series.shape[2] != network.outputs() ||
      rows < std::max<Index>(network.longest_lag, 1) || !is_short(network, 1, ahead) ||
      !is_short(network, 1, rows) || !all_within(run.series, largest)) {
    return py::none();
  }

  std::vector<Scalar> state(network.units);
  std::vector<std::int64_t> marks;
  run.members = run.start = 1;
  run.steps = rows;
  run.limit = static_cast<Scalar>(limit);
  run.first_state = {state.data(), {1, network.units}, {0, 1}};
  if (!steps.is_none()) {
    run.steps = rows - 1;
    run.last_state = {state.data(), {1, network.units}, {0, 1}};
    run_briefly(network, run, marks);
    run.start = rows;
    run.steps = ahead;
  }
  const bool flat = py::reinterpret_borrow<py::array>(series).ndim() == 1;
  const py::array predictions = new_predictions(run, network.outputs(), false, flat);
  return run_briefly(network, run, marks).first ? py::object(predictions) : py::none();
}

template <class Scalar>
bool reads_one_of_several_columns(const Network<Scalar>& network) {
  const auto& distances = network.tap_distances;
  const Index columns = network.outputs();
  return columns > 1 && std::all_of(distances.begin(), distances.end(), [&](Index distance) {
           return distance % columns == distances.front() % columns;
         });
}

// Works in place on the arrays of one stream, which are checked once. `counts` holds the steps
// that it has taken, and those since it last kept a row.
template <class Scalar>
class StreamShortcut {
 public:
  StreamShortcut(py::object network, py::object state, py::object window, py::object counts,
                 py::object parameters, bool batched, bool flat, double limit, double largest)
      : owners_(py::make_tuple(network, state, window, counts, parameters)),
        network_(network.cast<const Network<Scalar>&>()),
        start_(start_run(network_, state, window, 1, parameters, limit)),
        state_(view_of<Scalar, 2>(state, "state", start_.first_state.shape)),
        window_(view_of<Scalar, 3>(window, "window", start_.first_window.shape)),
        counts_(view_of<std::int64_t, 1>(counts, "counts", {2})),
        batched_(batched),
        flat_(flat),
        needs_time_axis_(reads_one_of_several_columns(network_)),
        largest_(largest) {
    require(closes_loop(network_, start_), "a stream needs a closed loop");
    require((batched || start_.members == 1) && (!flat || network_.outputs() == 1),
            "an axis that is left out must have length 1");
    for (const py::array array : {state, window}) {
      require(array.flags() & py::array::c_style, "state and window must be contiguous");
    }
    start_.exog.strides[1] = 0;
  }

  // Takes (row axis if there are several, column) for each member, or a float if it is no batch.
  bool observe(py::handle rows) {
    Run<Scalar> run = start_;
    double number;
    if (!batched_ && PyFloat_Check(rows.ptr())) {
      number = PyFloat_AS_DOUBLE(rows.ptr());
      run.series = {&number, {1, 1, 1}, {}};
    } else {
      run.series = rows_of(rows, batched_, false);
    }
    run.steps = run.series.shape[1];
    if (run.series.shape[0] != run.members || run.series.shape[2] != network_.outputs() ||
        !is_short(network_, run.members, run.steps) || !all_within(run.series, largest_)) {
      return false;
    }
    if (needs_time_axis_ && py::reinterpret_borrow<py::array>(rows).ndim() < 2 + batched_) {
      return false;
    }
    run.last_state = state_;
    run.last_window = window_;
    run_briefly(network_, run, marks_);
    count(run.steps);
    return true;
  }

  // The next rows of the closed loop, or None.
  py::object look_ahead(py::handle steps, bool advancing) {
    Run<Scalar> run = start_;
    run.steps = count_of(steps);
    if (!is_short(network_, run.members, run.steps)) return py::none();
    const py::array rows = new_predictions(run, network_.outputs(), batched_, flat_);
    // Not in place, as it may have to give up afterwards.
    if (advancing) {
      spare_.resize(state_.size() + window_.size());
      run.last_state = {spare_.data(), state_.shape, state_.strides};
      run.last_window = {spare_.data() + state_.size(), window_.shape, window_.strides};
    }
    const auto [bounded, usual] = run_briefly(network_, run, marks_);
    if (!bounded || (advancing && !usual)) return py::none();
    if (advancing) {
      // A Ctrl-C that is raised on return would take the rows with it.
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      std::copy_n(run.last_state.data, state_.size(), state_.data);
      std::copy_n(run.last_window.data, window_.size(), window_.data);
      count(run.steps);
    }
    return rows;
  }

 private:
  void count(Index steps) {
    counts_(0) += steps;
    counts_(1) = 0;
  }

  py::tuple owners_;
  const Network<Scalar>& network_;
  Run<Scalar> start_;
  View<Scalar, 2> state_;
  View<Scalar, 3> window_;
  View<std::int64_t, 1> counts_;
  bool batched_, flat_;
  bool needs_time_axis_;  // a flat row could also be successive values of the column that is read
  double largest_;
  std::vector<std::int64_t> marks_;
  std::vector<Scalar> spare_;
};

}  // namespace echocast

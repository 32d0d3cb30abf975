// Short ways through the calls that scripts make millions of times, on a few rows each.
//
// They hold the GIL throughout, and refuse nothing. Each returns None, having changed nothing, for
// whatever needs the long way: an argument that is not ready to use, a prediction to report, or
// enough work for threads.
#pragma once

#include "bindings/runs.hpp"

namespace echocast {

template <class Value, int rank>
bool all_within(View<Value, rank> values, double largest, bool allows_nan = false) {
  for (Index at = 0; at < values.shape[0]; ++at) {
    if constexpr (rank == 1) {
      if (!(std::abs(values(at)) <= largest || (allows_nan && std::isnan(values(at)))))
        return false;
    } else if (!all_within(values[at], largest, allows_nan)) {
      return false;
    }
  }
  return true;
}

// The axes of a plain ndarray, and 0 for anything else. A subclass may have a mask or units.
inline Index axes_of(py::handle object) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return 0;
  return py::reinterpret_borrow<py::array>(object).ndim();
}

// An empty view unless `object` is a plain array that view_of accepts.
template <class Value, int rank>
View<const Value, rank> ready_view(py::handle object, std::array<Index, rank> shape) {
  View<const Value, rank> view;
  if (axes_of(object) > 0 && try_view<const Value, rank>(object, shape, view).empty()) return view;
  return {};
}

// 0 unless it is a plain int; negative if that is too large.
inline Index count_of(py::handle object) {
  int overflow;
  return PyLong_CheckExact(object.ptr()) ? PyLong_AsLongAndOverflow(object.ptr(), &overflow) : 0;
}

template <class Scalar>
class Shortcuts {
 public:
  // `largest` is the largest value that the long way takes in a series.
  Shortcuts(py::object network, py::object readout, double largest)
      : owners_(py::make_tuple(network, readout)),
        network_(network.cast<const Network<Scalar>&>()),
        alone_(network_),
        largest_(largest) {
    alone_.members = alone_.start = 1;
    alone_.take_readout(readout.cast<const Readout<Scalar>&>());
  }

  // One step for members in columns: (prediction, next state).
  py::object step(py::handle u, py::handle r) {
    const Index inputs = network_.inputs(), units = network_.state_size(),
                outputs = network_.outputs();
    const auto given = ready_view<double, 2>(u, {inputs, any_size});
    const Index members = given.shape[1];
    const auto state = ready_view<Scalar, 2>(r, {units, members});
    Run<Scalar> run = alone_;
    run.members = members;
    run.steps = 1;
    run.exog = {given.data, {members, 1, inputs}, {given.strides[1], 0, given.strides[0]}};
    run.first_state = {state.data, {members, units}, {state.strides[1], state.strides[0]}};
    constexpr double finite = std::numeric_limits<double>::max();
    if (!state || !is_short(run) || !all_within(given, finite) ||
        !all_within(run.first_state, finite)) {
      return py::none();
    }
    py::array_t<Scalar> prediction({outputs, members}), next({units, members});
    run.last_state = {next.mutable_data(), {members, units}, {1, members}};
    const View<Scalar, 3> rows{prediction.mutable_data(), {members, 1, outputs}, {1, 0, members}};
    complete(run, ClosedLoop<Scalar>{rows});
    if (any_marked(run.diverged_at, members)) return py::none();
    return py::make_tuple(std::move(prediction), std::move(next));
  }

  // From rest, the prediction after each row of one series.
  py::object predict(py::handle series) {
    Run<Scalar> run = from_rest(series);
    return predictions<OpenLoop<Scalar>>(run, false, axes_of(series) == 1);
  }

  // The closed loop after one series.
  py::object forecast(py::handle history, py::handle steps) {
    Run<Scalar> past = from_rest(history), ahead = past;
    ahead.start = past.steps;
    ahead.steps = count_of(steps);
    if (!is_short(ahead)) return py::none();
    past.last_state = {spare_.data(), past.first_state.shape, past.first_state.strides};
    --past.steps;
    complete(past, Drive<Scalar>{});
    return predictions<ClosedLoop<Scalar>>(ahead, false, axes_of(history) == 1);
  }

 protected:
  static bool is_short(const Run<Scalar>& run) {
    return run.members > 0 && run.steps > 0 && run.cycles() < cycles_for_a_thread;
  }

  // Gives the run a step for each of the rows, and says whether it can take them the short way.
  bool take_rows(Run<Scalar>& run, View<const double, 3> rows) const {
    run.series = rows;
    run.steps = rows.shape[1];
    return rows.shape[2] == network_.outputs() && is_short(run) && all_within(rows, largest_);
  }

  void complete(Run<Scalar>& run, const Job<Scalar>& job) {
    marks_.resize(2 * run.members);
    run.mark_in(marks_.data());
    Interrupt never;
    run_network(run, job, 1, never);
  }

  static bool any_marked(const std::int64_t* marks, Index members) {
    return *std::max_element(marks, marks + members) >= 0;
  }

  // The predictions of a job, in a new array without the axes that the caller leaves out.
  template <class Predicting>
  py::object predictions(Run<Scalar>& run, bool batched, bool flat) {
    if (!is_short(run)) return py::none();
    const Index columns = network_.outputs();
    const std::array<Index, 3> shape{run.members, run.steps, columns};
    py::array_t<Scalar> rows(
        py::array::ShapeContainer(shape.begin() + (batched ? 0 : 1), shape.end() - (flat ? 1 : 0)));
    complete(run, Predicting{{rows.mutable_data(), shape, {run.steps * columns, columns, 1}}});
    if (any_marked(run.diverged_at, run.members)) return py::none();
    return std::move(rows);
  }

  py::tuple owners_;
  const Network<Scalar>& network_;
  CheckedRun<Scalar> alone_;  // one member, from row 1 of a series
  std::vector<Scalar> spare_;
  double largest_;

 private:
  // A run without members if the series needs the long way.
  Run<Scalar> from_rest(py::handle series) {
    Run<Scalar> run = alone_;
    const Index columns = axes_of(series) == 1 ? no_axis : any_size;
    const auto rows = ready_view<double, 3>(series, {no_axis, any_size, columns});
    if (!alone_.feeds_back() || !take_rows(run, rows)) return {&network_};
    spare_.assign(network_.state_size(), 0);
    run.first_state = {spare_.data(), {1, network_.state_size()}, {0, 1}};
    return run;
  }

  std::vector<std::int64_t> marks_;
};

// Whether a stream's arrays have a member axis, whether its results lack the column axis, and
// whether the long way must see a row that comes without a time axis.
using StreamAxes = std::tuple<bool, bool, bool>;

// Works in place on the arrays of one stream. `counts` holds the steps that it has taken, and those
// since it last kept a row.
template <class Scalar>
class StreamShortcuts : protected Shortcuts<Scalar> {
  using Base = Shortcuts<Scalar>;

 public:
  StreamShortcuts(const Base& model, py::object state, py::object window, py::object counts,
                  py::object parameters, StreamAxes axes)
      : Base(model),
        arrays_(py::make_tuple(state, window, counts, parameters)),
        in_place_(network_, state, window, 1, parameters),
        counts_(view_of<std::int64_t, 1>(counts, "counts", {2})) {
    in_place_.close_loop(*Base::alone_.readout);
    std::tie(batched_, flat_, needs_time_axis_) = axes;
    require((batched_ || in_place_.members == 1) && (!flat_ || network_.outputs() == 1),
            "an axis that is left out must have length 1");
    require(is_contiguous(state) && is_contiguous(window), "state and window must be contiguous");
    in_place_.exog.strides[1] = 0;
  }

  // Says whether it took the rows.
  bool observe(py::handle rows) {
    double number;
    Run<Scalar> run = in_place_;
    if (!Base::take_rows(run, ready_rows(rows, number))) return false;
    Base::complete(run, Drive<Scalar>{});
    count(run.steps);
    return true;
  }

  py::object forecast(py::handle steps) {
    Run<Scalar> run = in_place_;
    run.last_state = {};
    run.last_window = {};
    return look_ahead(run, steps);
  }

  // Ends in spare arrays, as it may have to give up afterwards.
  py::object advance(py::handle steps) {
    Run<Scalar> run = in_place_;
    const Index state_size = run.last_state.size(), window_size = run.last_window.size();
    spare_.resize(state_size + window_size);
    run.last_state.data = spare_.data();
    run.last_window.data = spare_.data() + state_size;
    const py::object rows = look_ahead(run, steps);
    if (rows.is_none() || Base::any_marked(run.strayed_at, run.members)) return py::none();
    // A Ctrl-C that is raised on return would take the rows with it.
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    std::copy_n(run.last_state.data, state_size, in_place_.last_state.data);
    std::copy_n(run.last_window.data, window_size, in_place_.last_window.data);
    count(run.steps);
    return rows;
  }

 protected:
  using Base::network_, Base::spare_;

  // One row or several for each member; or, if it is no batch, a float, which goes into `number`.
  View<const double, 3> ready_rows(py::handle rows, double& number) const {
    const bool has_time_axis = axes_of(rows) == (batched_ ? 3 : 2);
    if (needs_time_axis_ && !has_time_axis) return {};
    if (!batched_ && PyFloat_Check(rows.ptr())) {
      number = PyFloat_AS_DOUBLE(rows.ptr());
      return {&number, {1, 1, 1}, {}};
    }
    return ready_view<double, 3>(rows, {batched_ ? in_place_.members : no_axis,
                                        has_time_axis ? any_size : no_axis, any_size});
  }

  py::object look_ahead(Run<Scalar>& run, py::handle steps) {
    run.steps = count_of(steps);
    return Base::template predictions<ClosedLoop<Scalar>>(run, batched_, flat_);
  }

  void count(Index steps) {
    counts_(0) += steps;
    counts_(1) = 0;
  }

  py::tuple arrays_;
  CheckedRun<Scalar> in_place_;
  View<std::int64_t, 1> counts_;
  bool batched_, flat_, needs_time_axis_;
};

}  // namespace echocast

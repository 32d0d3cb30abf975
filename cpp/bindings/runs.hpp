// A call for each job. Each moves `state` and `window` on in place.
#pragma once

#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "kernels/schedule.hpp"

namespace echocast {

inline constexpr Index most_steps = std::numeric_limits<Index>::max() / 4;

// A run that checks each array as it takes it.
template <class Scalar>
struct CheckedRun : Run<Scalar> {
  using Base = Run<Scalar>;
  using Base::network, Base::members, Base::steps, Base::exog;

  explicit CheckedRun(const Network<Scalar>& of) : Base{&of} {}
  CheckedRun(const Network<Scalar>& of, py::handle state, py::handle window, Index count,
             py::handle covariates)
      : Base{&of} {
    require(0 <= count && count <= most_steps, "steps is out of range");
    this->last_state = view_of<Scalar, 2>(state, "state", {any_size, of.state_size()});
    members = this->last_state.shape[0];
    steps = count;
    this->last_window =
        optional_view_of<Scalar, 3>(window, "window", {members, of.longest_lag, of.outputs()});
    this->first_state = this->last_state.read_only();
    this->first_window = this->last_window.read_only();
    exog = optional_view_of<const double, 3>(covariates, "exog", {members, steps, any_size});
  }

  bool feeds_back() const {
    return network->taps() > 0 && network->taps() + exog.shape[2] == network->inputs();
  }

  // It must hold `needed` rows from `start` on. It is not read if exog fills all the inputs.
  void take_series(py::handle series, Index start, Index needed) {
    if (exog.shape[2] == network->inputs()) return;
    require(feeds_back(), "taps and exog must fill the inputs");
    this->series =
        view_of<const double, 3>(series, "series", {members, any_size, network->outputs()});
    this->start = start;
    const Index rows = this->series.shape[1];
    require(0 <= start && start <= rows && needed <= rows - start, "the series is too short");
    require(rows > 0 || this->first_window, "taps need a series or a window");
  }

  void take_readout(const Readout<Scalar>& readout) {
    require(readout.fits(*network), "the readout is that of another network");
    require(readout.count() == 1 || readout.count() == members,
            "there must be one readout, or one for each member");
    this->readout = &readout;
  }

  void close_loop(const Readout<Scalar>& readout) {
    require(feeds_back() && this->first_window, "feedback needs taps, their exog and a window");
    take_readout(readout);
  }

  View<Scalar, 3> output(py::handle array, const char* name, Index rows, Index columns) const {
    return optional_view_of<Scalar, 3>(array, name, {members, rows, columns});
  }

  KeptFeatures<Scalar> features(py::handle states, py::handle inputs) const {
    const Index rows = steps * network->patches();
    const auto kept = output(inputs, "inputs", rows, any_size);
    require(
        !kept || kept.shape[2] == network->own_inputs || kept.shape[2] == network->input_features,
        "inputs must have a column for each input, or for each of their features");
    return {output(states, "states", rows, network->units), kept};
  }

  // A row of diverged_at and a row of strayed_at.
  py::array new_marks() {
    py::array_t<std::int64_t> marks({Index(2), members});
    this->mark_in(marks.mutable_data());
    return std::move(marks);
  }

  void execute(const Job<Scalar>& job, int threads) const {
    require(threads > 0, "threads must be positive");
    const auto work = [&](Interrupt& stop) { run_network<Scalar>(*this, job, threads, stop); };
    // For a few microseconds of work, letting go of the GIL costs more than it gives.
    if (this->cycles() >= 2e4) return without_gil(work);
    Interrupt never;
    work(never);
  }

  py::array marks_of(const Job<Scalar>& job, int threads) {
    const py::array marks = new_marks();
    execute(job, threads);
    return marks;
  }
};

using RowsTuple = std::tuple<py::object, Index, py::object>;  // series, start, exog
using KeptTuple = std::tuple<py::object, Index, Index>;       // predictions, every, since_kept
using TrackedTuple = std::tuple<py::object, py::object, py::object>;  // predictions, states, inputs
using NoiseTuple = std::tuple<py::object, py::object, Index>;         // sizes, keys, first_step

template <class Scalar>
void drive(const Network<Scalar>& network, py::handle state, py::handle window, Index steps,
           const RowsTuple& rows, py::handle states, py::handle inputs, int threads) {
  const auto& [series, start, exog] = rows;
  CheckedRun run(network, state, window, steps, exog);
  run.take_series(series, start, steps);
  run.execute(Drive<Scalar>{run.features(states, inputs)}, threads);
}

template <class Scalar>
py::array open_loop(const Network<Scalar>& network, const Readout<Scalar>& readout,
                    py::handle state, Index steps, const RowsTuple& rows, py::handle predictions,
                    int threads) {
  const auto& [series, start, exog] = rows;
  CheckedRun run(network, state, py::none(), steps, exog);
  run.take_series(series, start, steps - 1);  // the last step may predict the row after the series
  run.take_readout(readout);
  const OpenLoop<Scalar> job{run.output(predictions, "predictions", steps, network.outputs())};
  return run.marks_of(job, threads);
}

template <class Scalar>
py::array track(const Network<Scalar>& network, const Readout<Scalar>& readout, py::handle state,
                py::handle window, Index steps, const RowsTuple& rows, const TrackedTuple& kept,
                int threads) {
  const auto& [series, start, exog] = rows;
  const auto& [predictions, states, inputs] = kept;
  CheckedRun run(network, state, window, steps, exog);
  run.close_loop(readout);
  run.take_series(series, start, steps);
  const Track<Scalar> job{run.output(predictions, "predictions", steps, network.outputs()),
                          run.features(states, inputs)};
  return run.marks_of(job, threads);
}

template <class Scalar>
py::array closed_loop(const Network<Scalar>& network, const Readout<Scalar>& readout,
                      py::handle state, py::handle window, Index steps, py::handle exog,
                      const KeptTuple& kept, const std::optional<NoiseTuple>& noise, int threads) {
  CheckedRun run(network, state, window, steps, exog);
  run.close_loop(readout);
  const auto& [predictions, every, since_kept] = kept;
  require(0 <= since_kept && since_kept < every && every <= most_steps, "every is out of range");
  const Index rows = (since_kept + steps) / every, outputs = network.outputs();
  ClosedLoop<Scalar> job{run.output(predictions, "predictions", rows, outputs), every, since_kept};
  if (noise) {
    const auto& [sizes, keys, first_step] = *noise;
    require(0 <= first_step && first_step <= most_steps, "the noise's first step is out of range");
    job.noise = {view_of<const double, 1>(sizes, "noise", {outputs}),
                 view_of<const std::int64_t, 1>(keys, "noise_keys", {run.members}), first_step};
  }
  return run.marks_of(job, threads);
}

// `inputs` holds all of u, for one step.
template <class Scalar>
py::array step(const Network<Scalar>& network, const Readout<Scalar>& readout, py::handle state,
               py::handle inputs, py::handle predictions, int threads) {
  CheckedRun run(network, state, py::none(), 1, inputs);
  require(run.exog.shape[2] == network.inputs(), "a step needs all of its inputs");
  run.take_readout(readout);
  const ClosedLoop<Scalar> job{run.output(predictions, "predictions", 1, network.outputs())};
  return run.marks_of(job, threads);
}

}  // namespace echocast

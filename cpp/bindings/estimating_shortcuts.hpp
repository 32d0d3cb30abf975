// The short ways (shortcuts.hpp) through `assimilate` and `learn`. They work in place too.
#pragma once

#include "bindings/filters.hpp"
#include "bindings/learner.hpp"
#include "bindings/shortcuts.hpp"

namespace echocast {

class EstimatingShortcuts : public StreamShortcuts<double> {
 public:
  explicit EstimatingShortcuts(const StreamShortcuts<double>& plain) : StreamShortcuts(plain) {
    require(!network_.field, "a field goes the long way");
  }
  EstimatingShortcuts(const EstimatingShortcuts&) = delete;

  // `is_default` says whether the errors are those that go with noise=None.
  void use_filters(const FilterTuple& parts, py::object errors, bool is_default) {
    const CheckedFilters filters(network_, parts, errors);
    require(filters.count == in_place_.members, "there must be a filter for each member");
    require(is_contiguous(std::get<0>(parts)) && is_contiguous(std::get<1>(parts)),
            "ensembles must be contiguous");
    held_.append(py::make_tuple(parts, errors));
    filters_.emplace(filters);
    is_default_ = is_default;
  }

  // For a stream of one member. `own` holds its Wout, the extent of its rows, and their count.
  // If it filters as it learns, `trained` is the model's readout, whose range the guide keeps.
  void use_learner(const LearnerTuple& parts, const PenaltyTuple& penalty, Index round,
                   const std::tuple<py::object, py::object, py::object>& own, py::object trained) {
    const Learner learner = checked_learner(parts, penalty);
    const auto [features, targets] = learner.guide.shape;
    require(in_place_.members == 1 && targets == network_.outputs() && round > 0 &&
                (features == network_.units + 1 ||
                 features == network_.units + network_.input_features + 1),
            "the learner is that of another stream");
    Wout_ = view_of<double, 2>(std::get<0>(own), "Wout", {features, targets});
    extent_ = view_of<const double, 2>(std::get<1>(own), "extent", {2, targets});
    learned_ = view_of<std::int64_t, 1>(std::get<2>(own), "counts", {2});
    trained_ = trained.cast<const Readout<double>*>();
    require(learned_(0) >= 0 && bool(trained_) == bool(filters_) &&
                (!trained_ || trained_->fits(network_)),
            "only a learner that filters takes the trained readout");
    held_.append(py::make_tuple(parts, penalty, own, trained));
    learner_.emplace(learner);
    round_ = round;
    table_.resize(features + targets);
  }

  // Takes rows if their noise is the same as before. Says whether it did.
  bool assimilate(py::handle rows, py::handle noise) {
    double number;
    const auto series = ready_rows(rows, number);
    if (!filters_ || !is_same_noise(noise) || !is_plain(series, true)) return false;
    if (filters_->cycles(series.shape[1]) >= cycles_for_a_thread) return false;
    for (Index at = 0; at < filters_->count; ++at) filter(at, *in_place_.readout, series[at], {});
    count(series.shape[1]);
    return true;
  }

  // Takes one whole row that lies within the extent. Says whether it did.
  bool learn(py::handle rows, py::handle forgetting) {
    double number;
    const auto series = ready_rows(rows, number);
    if (!learner_ || !PyFloat_Check(forgetting.ptr()) || !is_plain(series, false)) return false;
    const double share = PyFloat_AS_DOUBLE(forgetting.ptr());
    const auto [features, targets] = Wout_.shape;
    if (!(0 < share && share <= 1) || series.shape[1] != 1 || (filters_ && !is_default_))
      return false;
    for (Index at = 0; at < targets; ++at) {
      if (series(0, 0, at) < extent_(0, at) || series(0, 0, at) > extent_(1, at)) return false;
    }

    double *const table = table_.data(), *const row = table + features;
    if (filters_) {
      if (!guide_) guide_.emplace(readout_of(learner_->guide, *trained_, {}));
      filter(0, *guide_, series[0],
             {{}, {row, {1, targets}, {0, 1}}, {table, {1, features - 1}, {0, 1}}});
    } else {
      Run<double> run = in_place_;
      run.series = series;
      run.steps = 1;
      const Index units = network_.units, inputs = features - 1 - units;
      complete(run, Drive<double>{{{table, {1, 1, units}, {0, 0, 1}},
                                   {inputs ? table + units : nullptr, {1, 1, inputs}, {0, 0, 1}}}});
      for (Index at = 0; at < targets; ++at) row[at] = series(0, 0, at);
    }
    table[features - 1] = 1;
    for (Index at = 0; at < targets; ++at) row[at] = network_.output_scaling[at].normalise(row[at]);
    Interrupt never;
    const Weights weights = learner_->learn({table, {1, features + targets}, {0, 1}}, &share,
                                            round_, learned_(0) % round_, never);
    if (++learned_(0) % round_ == 0) guide_.reset();
    Readout<double> latest = readout_of(weights, *in_place_.readout, Wout_);
    in_place_.readout = &latest_.emplace(std::move(latest));
    count(1);
    return true;
  }

 private:
  bool is_plain(View<const double, 3> series, bool may_miss) const {
    if (!series || series.shape[1] == 0 || series.shape[2] != network_.outputs()) return false;
    return all_within(series, largest_, may_miss);
  }

  bool is_same_noise(py::handle noise) const {
    if (noise.is_none()) return is_default_;
    double number;
    View<const double, 1> sizes{&number, {1}, {0}};
    if (PyFloat_Check(noise.ptr())) {
      number = PyFloat_AS_DOUBLE(noise.ptr());
    } else if (!(sizes = ready_view<double, 1>(noise, {network_.outputs()}))) {
      return false;
    }
    for (Index at = 0; at < network_.outputs(); ++at) {
      if (sizes(at) / network_.output_scaling[at].scale != filters_->errors(0, at)) return false;
    }
    return true;
  }

  void filter(Index at, const Readout<double>& readout, View<const double, 2> rows,
              FilterResults results) {
    Interrupt never;
    filters_->take(at, readout, rows, in_place_.exog, results, never);
    const Index size = filters_->size, window = in_place_.last_window[at].size();
    mean_of_members(filters_->states[at].data, size, network_.units, in_place_.last_state[at].data);
    mean_of_members(filters_->windows[at].data, size, window, in_place_.last_window[at].data);
  }

  // Through the data's units and back, as the long way goes. `Wout` keeps the former, if present.
  template <class Matrix>
  Readout<double> readout_of(const Matrix& weights, const Readout<double>& like,
                             View<double, 2> Wout) {
    const auto [features, targets] = Wout_.shape;
    const Index rows = network_.units + network_.input_features + 1;
    spare_.assign(rows * targets, 0);
    for (Index at = 0; at < targets; ++at) {
      const Scaling scaling = network_.output_scaling[at];
      for (Index row = 0; row < features; ++row) {
        const bool is_constant = row == features - 1;
        const double value =
            is_constant ? scaling.restore(weights(row, at)) : weights(row, at) * scaling.scale;
        if (Wout) Wout(row, at) = value;
        spare_[(is_constant ? rows - 1 : row) * targets + at] =
            is_constant ? scaling.normalise(value) : value / scaling.scale;
      }
    }
    Readout<double> readout(network_, {spare_.data(), {1, rows, targets}, {0, targets, 1}});
    readout.usual_range = like.usual_range;
    readout.limit = like.limit;
    return readout;
  }

  py::list held_;
  std::optional<CheckedFilters> filters_;
  bool is_default_ = false;

  std::optional<Learner> learner_;
  Index round_ = 1;
  View<double, 2> Wout_;
  View<const double, 2> extent_;
  View<std::int64_t, 1> learned_;
  const Readout<double>* trained_ = nullptr;
  std::optional<Readout<double>> guide_, latest_;
  std::vector<double> table_;
};

}  // namespace echocast

// Fits one series: tests its candidates, weighs them, and measures the errors of their blend.
#pragma once

#include <memory>

#include "ensemble/fit/network_candidates.hpp"
#include "ensemble/fit/scores.hpp"

namespace echocast::ensemble {

// What a fit found, beside its model.
struct Report {
  Index outliers;
  std::optional<double> error;  // the mean absolute one out of sample
  bool is_simple, is_sparse;
  double horizons;  // how many fit into the tested rows
  Indices roles;    // of the candidates
  Array merits;
  Table misses;  // a sample of their errors and then of the blend's, over their usual size

  template <class Archive>
  void fields(Archive& field) {
    field("outliers", outliers);
    field("error", error);
    field("is_simple", is_simple);
    field("is_sparse", is_sparse);
    field("horizons", horizons);
    field("roles", roles);
    field("merits", merits);
    field("misses", misses);
  }
};

class Fit {
 public:
  Fit(const Task& task, const Panel& panel, const Library& library, int threads,
      Interrupt& interrupt)
      : history_(task, panel), threads_(threads), interrupt_(interrupt) {
    for (const Recipe& recipe : task.plan->recipes) {
      if (!(history_.is_sparse ? recipe.for_sparse : recipe.for_dense) || repeats_one(recipe))
        continue;
      std::unique_ptr<Candidates> each;
      if (recipe.wiring) {
        each = std::make_unique<NetworkCandidates>(history_, recipe, library, interrupt);
      } else {
        each = std::make_unique<SmootherCandidates>(history_, recipe);
      }
      if (!each->is_possible()) continue;
      firsts_.push_back(length(report.roles));
      for (Index at = 0; at < recipe.candidates(); ++at) report.roles.push_back(recipe.role + at);
      tried_.push_back(std::move(each));
    }
    report.outliers = history_.outliers;
    report.is_sparse = history_.is_sparse;
    report.is_simple = std::none_of(tried_.begin(), tried_.end(), [](const auto& each) {
      return each->recipe().wiring.has_value();
    });
  }

  // An interrupt leaves the result incomplete.
  Model run(Index sampled) {
    const Table& truth = history_.truth;
    const Index count = length(report.roles);
    Table forecasts = Table::Zero(truth.size(), count);
    parallel_for(length(tried_), threads_, interrupt_, [&](Index at) {
      tried_[at]->test(forecasts.middleCols(firsts_[at], tried_[at]->recipe().candidates()),
                       interrupt_);
    });
    if (interrupt_.stopped()) return {};
    const Scores scores(forecasts.colwise() - truth.reshaped(), truth, history_.is_sparse);
    const Index tested_rows = scores.is_empty() ? 0 : history_.rows - history_.origins[0];
    report.horizons = double(tested_rows) / history_.plan.horizon;
    Table weights = scores.weights(merits(), tested_rows, history_.panel.boldness);
    keep_reserves(weights);
    const Mask is_used = weights.rowwise().maxCoeff() > 0;
    Indices used;
    for (Index at = 0; at < count; ++at) {
      if (is_used[at]) used.push_back(at);
    }
    Model model = history_.model;
    model.blend = blend_of(weights(used, Eigen::placeholders::all), scores.one_step()(used));
    add_members(model, is_used);
    const Table tested = model.blend.of(forecasts(Eigen::placeholders::all, used), truth.rows(), 0)
                             .reshaped(truth.rows(), truth.cols());
    measure_errors(model, tested);
    if (sampled && report.error)
      sample_misses(forecasts, tested, sampled, *report.error / model.unit);
    for (Index row = history_.rows - 1; !history_.known[row]; --row) ++model.stale;
    return model;
  }

  Report report;

 private:
  // Where no logarithm can be taken, smoothers that ask for one are the plain ones again.
  bool repeats_one(const Recipe& recipe) const {
    return !recipe.wiring && recipe.preparation.log && !history_.can_log;
  }

  // The logarithm of each candidate's weight before the tests.
  Array merits() {
    const Table& bonuses = history_.panel.bonuses;
    Array& result = report.merits = Array(length(report.roles));
    for (Index at = 0; at < length(tried_); ++at) {
      const Recipe& recipe = tried_[at]->recipe();
      for (Index candidate = 0; candidate < recipe.candidates(); ++candidate) {
        const Index role = recipe.role + candidate;
        result[firsts_[at] + candidate] =
            (history_.is_sparse ? recipe.sparse_merit
                                : recipe.merits[candidate % recipe.merits.size()]) +
            (role < bonuses.rows() ? bonuses(role, history_.is_sparse) : 0);
      }
    }
    return result;
  }

  // A quick and a slow smoother are always kept, to take over should the series change its level.
  void keep_reserves(Table& weights) const {
    for (Index at = 0; at < std::min<Index>(length(tried_), 2); ++at) {
      auto reserves = weights.middleRows(
          firsts_[at], std::min<Index>(length(tried_[at]->recipe().smoothers), 2));
      reserves = reserves.max(1e-3);
    }
  }

  Blend blend_of(const Table& weights, const Array& errors) const {
    Blend blend;
    blend.prior = weights.max(1e-6);
    blend.prior.rowwise() /= blend.prior.colwise().sum().eval();
    blend.usual = errors;
    round_to_float(blend.prior);
    round_to_float(blend.usual);
    blend.recent = blend.usual;
    blend.memory = std::max(history_.plan.horizon / 2.0, 14.0);
    blend.shock = 5;
    blend.lowest = std::max(history_.values.minCoeff(), 0.0);
    // Sparse demand is forecast at its mean, and its members' forecasts are skewed.
    blend.trimmed = history_.is_sparse ? 0.03 : 0.15;
    return blend;
  }

  void add_members(Model& model, const Mask& is_used) {
    std::vector<std::vector<Member>> groups(tried_.size());
    parallel_for(length(tried_), threads_, interrupt_, [&](Index at) {
      Indices chosen;
      for (Index candidate = 0; candidate < tried_[at]->recipe().candidates(); ++candidate) {
        if (is_used[firsts_[at] + candidate]) chosen.push_back(candidate);
      }
      if (!chosen.empty()) groups[at] = tried_[at]->members(chosen);
    });
    std::vector<const Transform*> transforms;
    for (Index at = 0; at < length(groups); ++at) {
      for (Member& member : groups[at]) {
        const Transform* transform = &tried_[at]->transform();
        member.transform =
            std::find(transforms.begin(), transforms.end(), transform) - transforms.begin();
        if (member.transform == length(transforms)) {
          transforms.push_back(transform);
          model.transforms.push_back(*transform);
        }
        model.members.push_back(std::move(member));
      }
    }
  }

  void sample_misses(const Table& forecasts, const Table& tested, Index most, double size) {
    const Table& truth = history_.truth;
    const Indices cells = tested_cells(truth, most);
    // Sparse series have their least errors where nothing was sold, so those must not count more.
    if (history_.is_sparse) size = history_.piece(history_.rows, 0.5);
    report.misses.resize(length(cells), forecasts.cols() + 1);
    report.misses << forecasts(cells, Eigen::placeholders::all), tested.reshaped()(cells);
    report.misses = (report.misses.colwise() - truth.reshaped()(cells)) / (size + 1e-12);
  }

  void measure_errors(Model& model, const Table& tested) {
    const Table& truth = history_.truth;
    const Table errors = (truth == truth).select(tested - truth, 0);
    const auto count = static_cast<double>((truth == truth).count());
    if (count > 0) report.error = errors.abs().sum() / count * model.unit;
    model.spread =
        Spread::fitted(tested, truth, history_.values, report.horizons, history_.panel.errors);
    if (!history_.is_sparse || model.limits.floor != 0 || !(history_.uncertain > 0).any()) return;
    const double mean = (truth == truth).select(truth, 0).sum() / std::max(count, 1.0);
    if (errors.square().sum() >= 0.5 * (truth == truth).select(truth - mean, 0).square().sum())
      model.spread.make_sparse(history_.uncertain);
  }

  const History history_;
  const int threads_;
  Interrupt& interrupt_;
  std::vector<std::unique_ptr<Candidates>> tried_;
  Indices firsts_;  // the place of each recipe's first candidate
};

}  // namespace echocast::ensemble

// One series made ready for fitting, and the origins from which its candidates are tested.
#pragma once

#include <deque>
#include <mutex>

#include "ensemble/fit/breaks.hpp"
#include "ensemble/fit/event_search.hpp"
#include "ensemble/fit/plan.hpp"
#include "ensemble/model.hpp"

namespace echocast::ensemble {

// The series as a fit to its first rows would transform it.
struct Adjusted {
  Transform transform;
  Array part;    // the effects and profiles, at every position
  Array values;  // of every row
};

// The last third is cut into folds. Each is forecast by a fit to the rows before it.
class History {
 public:
  static constexpr Index most_folds = 3;

  History(const Task& task, const Panel& panel)
      : plan(*task.plan), task(task), panel(panel), rows(task.rows.values.size()) {
    model.seasons = plan.seasons;
    model.first_clocks = task.first_clocks;
    model.covariates = Covariates::fitted(task.rows.covariates.topRows(rows), plan.ahead, plan.lags,
                                          plan.past_lags);
    inputs = model.covariates.read(task.rows, rows, plan.seasons, true);
    has_covariates_ = !task.rows.covariates.topLeftCorner(rows, plan.ahead).isNaN().rowwise().any();
    Array ordinary = take_out_events();
    const Mask is_certain = find_zeros(ordinary);
    level_breaks(ordinary, task.rows.covariates.leftCols(plan.ahead), plan.cycle);
    known = ordinary == ordinary;
    model.unit = known.select(ordinary.abs(), 0).maxCoeff();
    model.unit = model.unit > 0 ? std::max(model.unit, 1e-150) : 1;
    ordinary /= model.unit;
    uncertain = is_certain.select(missing, ordinary);
    // With many zeros the median is 0, and both logarithms and absolute errors would aim at it.
    is_sparse = (uncertain == 0).count() > 0.25 * (uncertain == uncertain).count();

    usable = known && has_covariates_;
    if (2 * usable.count() < known.count()) usable = known;  // then bridged covariates must do
    values = bridged(ordinary);
    can_log =
        model.limits.floor >= 0 && values.minCoeff() >= 0 && values.maxCoeff() > 0 && !is_sparse;
    model.covariates.by_factor = plan.ahead && can_log && acts_by_factor();
    keep_clear_curves();
    choose_origins();
  }

  // Threads may ask at once.
  const Adjusted& adjusted(const Preparation& how, Index fitted_rows) const {
    const Key key{how.log && can_log, how.effects && plan.ahead, how.profiles,
                  how.profiles.empty() ? 1 : how.decay, depends_on_rows(how) ? fitted_rows : 0};
    const std::lock_guard<std::mutex> lock(mutex_);
    for (const auto& [other, result] : adjusted_) {
      if (other == key) return result;
    }
    return adjusted_.emplace_back(key, adjust(how, fitted_rows)).second;
  }

  // A unit in which sparse series compare: their least demand, or that share of their RMS if more.
  double piece(Index fitted_rows, double share) const {
    const auto seen = values.head(fitted_rows);
    return std::max(share * std::sqrt(seen.square().mean()), (seen > 0).select(seen, 1).minCoeff());
  }

  bool depends_on_rows(const Preparation& how) const {
    return !how.profiles.empty() || (how.effects && plan.ahead);
  }

  // With no `rounds` of learning its prior, it is what this series alone says.
  Belief effects(const Transform& transform, Index fitted_rows, int rounds) const {
    const Index size = 2 * plan.ahead, all = model.covariates.size_regressed();
    Belief prior{Array::Zero(all), Array::Zero(all)};
    for (Index at = 0; transform.log && panel.effects.mean.size() && at < size; ++at) {
      const Index place = at + size * model.covariates.is_power(at % plan.ahead);
      prior.mean[at] = panel.effects.mean[place];
      prior.variance[at] = panel.effects.variance[place];
    }
    const Array target = transform.scaled(values) - panel_part(transform).head(rows);
    return regress((usable && uncertain == uncertain).select(target, missing).head(fitted_rows),
                   transform.log, prior, rounds);
  }

  const Plan& plan;
  const Task& task;
  const Panel& panel;
  const Index rows;
  Model model;  // all but its members, weights and spread
  Inputs inputs;
  Array values;        // ordinary ones, over the unit, with gaps bridged
  Array uncertain;     // the same, with NaN for gaps and certain zeros
  Mask known, usable;  // rows with a value, and with all covariates too
  bool is_sparse, can_log;
  Index outliers;
  Indices tested_codes;
  Indices origins;
  std::vector<Indices> folds;
  Table truth;  // (origins, horizon)

 private:
  using Key = std::tuple<bool, bool, Indices, double, Index>;

  // The rows where the target is not NaN, and their phases in the longest season that has shown.
  std::pair<Indices, Indices> rows_and_phases(const Array& target) const {
    const auto has_shown = [&](Index period) {
      return period * 5 <= target.size() && period % plan.seasons[0] == 0;
    };
    Index season = length(plan.seasons) - 1;
    while (season >= 0 && !has_shown(plan.seasons[season])) --season;
    Indices chosen, phases;
    for (Index row = 0; row < target.size(); ++row) {
      if (std::isnan(target[row])) continue;
      chosen.push_back(row);
      phases.push_back(season < 0 ? 0 : phase_of(inputs.clocks(row, season), plan.seasons[season]));
    }
    return {chosen, phases};
  }

  // On as many of the regressors as the prior has.
  Belief regress(const Array& target, bool log, const Belief& prior, int rounds) const {
    const auto [chosen, phases] = rows_and_phases(target);
    const Index size = prior.mean.size();
    Table columns(length(chosen), size + 1);
    columns.leftCols(size) = model.covariates.regressors(inputs, log)(chosen, Eigen::seqN(0, size));
    columns.rightCols(1) = target(chosen);
    return fit_effects(std::move(columns), phases, prior, rounds);
  }

  // Whether straight effects clearly leave smaller relative errors as factors than as sums. Tests
  // can hardly tell, as inside their range networks and bends make up for the wrong form.
  bool acts_by_factor() const {
    const Array seen = (usable && uncertain > 0).select(values, missing),
                none = Array::Zero(2 * plan.ahead);
    const auto [chosen, phases] = rows_and_phases(seen);
    if (length(chosen) < 10) return false;
    double least[2] = {1e300, 1e300};
    for (const bool log : {false, true}) {
      const Array target = log ? Array(seen.log()) : seen,
                  found = regress(target, log, {none, none}, 8).mean;
      const Array rest =
          target -
          (model.covariates.regressors(inputs, log).topLeftCorner(rows, found.size()).matrix() *
           found.matrix())
              .array();
      for (const double weight : level_weights) {
        Array errors = surprises_of(rest(chosen), phases, weight);
        if (!log) errors = (1 - errors / seen(chosen)).max(0.01).log();
        least[log] = std::min(least[log], errors.square().sum() + 1e-20);
      }
    }
    return length(chosen) * std::log(least[false] / least[true]) > 6;
  }

  // A bend that is owed to chance would spoil the forecasts of rare promotions.
  void keep_clear_curves() {
    Covariates& covariates = model.covariates;
    if (covariates.curved.empty()) return;
    const Array seen =
        (usable && uncertain > (covariates.by_factor ? 0 : -1e300)).select(values, missing);
    const Array none = Array::Zero(covariates.size_regressed());
    const Belief found = regress(covariates.by_factor ? Array(seen.log()) : seen,
                                 covariates.by_factor, {none, none}, 0);
    const Array evidence = found.mean.square() / (found.variance + 1e-300);
    Indices clear;
    for (Index at = 0; at < length(covariates.curved); ++at) {
      if (evidence.segment(2 * plan.ahead + 3 * at, 3).maxCoeff() > 25)
        clear.push_back(covariates.curved[at]);
    }
    covariates.curved = clear;
  }

  // Or the days that a covariate explains would hide the events, or pass for some.
  void leave_out_covariates(EventSearch& search) const {
    const bool log = search.acts_by_factor();
    const Array& seen = search.values();
    const Array target =
        (task.rows.wild || !has_covariates_)
            .select(missing, log ? Array((seen > 0).select(seen.log(), missing)) : seen);
    const Array none = Array::Zero(model.covariates.size_regressed());
    Table parts = model.covariates.regressors(inputs, log).topRows(rows);
    parts.rowwise() *= regress(target, log, {none, none}, 8).mean.transpose();
    for (Index at = 0; at < parts.cols(); ++at) {
      const Index tent = at - 2 * plan.ahead;
      search.leave_out(tent < 0 ? at % plan.ahead : model.covariates.curved[tent / 3],
                       parts.col(at));
    }
  }

  Array take_out_events() {
    EventSearch search(task.rows, plan.ahead, plan.cycle);
    if (plan.ahead && !search.is_sparse()) leave_out_covariates(search);
    model.events = search.run(panel.events);
    tested_codes = search.tested();
    std::vector<Effect> effects = model.events.on(task.rows, rows);
    Array ordinary = Model::ordinary_values(task.rows, effects);
    if (ordinary.isNaN().all()) {  // the events would leave nothing to fit
      model.events = {};
      effects.assign(rows, {});
      ordinary = task.rows.values;
    }
    const Mask is_wild = Mask::NullaryExpr(rows, [&](Index row) {
      return task.rows.wild[row] && !effects[row].is_event && std::isnan(ordinary[row]);
    });
    outliers = is_wild.count();
    model.limits = Limits::fitted(is_wild.select(missing, task.rows.values));
    return ordinary;
  }

  // Sets the model's rules, and gives the rows that were certain zeros.
  Mask find_zeros(const Array& ordinary) {
    const Table& clocks = task.rows.clocks;
    Mask is_certain = Mask::Constant(rows, false);
    if (model.limits.floor != 0) return is_certain;
    model.zeros.push_back(ZeroRule::fitted(ordinary, clocks, -1, 1, plan.lull));
    for (Index at = 0;
         at < length(plan.seasons) && plan.seasons[at] * 5 <= rows && (ordinary == 0).any(); ++at) {
      const ZeroRule rule = ZeroRule::fitted(ordinary, clocks, at, plan.seasons[at], 5);
      if (rule.runs.max(rule.ended).maxCoeff() >= rule.needed) model.zeros.push_back(rule);
    }
    // All of a long enough run counts.
    for (const ZeroRule& rule : model.zeros) {
      std::vector<Indices> runs(rule.runs.size());
      for (Index row = 0; row < rows && rule.runs.max(rule.ended).maxCoeff() >= rule.needed;
           ++row) {
        Indices& run = runs[rule.phase(clocks, row)];
        if (ordinary[row] > 0) run.clear();
        if (ordinary[row] != 0) continue;
        run.push_back(row);
        if (length(run) == rule.needed) is_certain(run) = true;
        if (length(run) > rule.needed) is_certain[row] = true;
      }
    }
    return is_certain;
  }

  // Gaps take the seasonal shape, on a straight line between their ends.
  Array bridged(const Array& gappy) const {
    if (known.all()) return gappy;
    Array line = gappy, seasonal = Array::Zero(rows);
    fill_gaps(line, true);
    for (Index at = 0; at < std::min<Index>(length(plan.seasons), 2); ++at) {
      const auto clock = inputs.clocks.col(at).head(rows);
      seasonal +=
          profile_at(fit_profile(line - seasonal, known, clock, plan.seasons[at], 1), clock);
    }
    Array rest = gappy - seasonal;
    fill_gaps(rest, true);
    return known.select(gappy, (rest + seasonal).max(line.minCoeff()).min(line.maxCoeff()));
  }

  void choose_origins() {
    const Index cycle = plan.seasons.empty() ? 0 : plan.seasons[0];
    const Index tested =
        std::max<Index>(std::min<Index>(static_cast<Index>(0.35 * rows), rows - 2 * cycle - 2), 3);
    // Not from just after a gap, whose bridge has seen the value that ends it.
    Indices possible;
    for (Index row = rows - 1; row >= 2 && length(possible) < tested; --row) {
      if (known[row - 1]) possible.push_back(row);
    }
    const Index count = std::min<Index>(std::max<Index>(48, tested / plan.horizon * 2), 400);
    for (const Index at : spread_over(length(possible), count)) origins.push_back(possible[at]);
    std::reverse(origins.begin(), origins.end());
    for (Index fold = 0; fold < most_folds; ++fold) {
      const Index first = divide_up(length(origins) * fold, most_folds),
                  end = divide_up(length(origins) * (fold + 1), most_folds);
      if (first < end) folds.emplace_back(origins.begin() + first, origins.begin() + end);
    }
    truth = Table::NullaryExpr(length(origins), plan.horizon, [&](Index at, Index ahead) {
      return origins[at] + ahead < rows ? uncertain[origins[at] + ahead] : missing;
    });
  }

  // The panel's seasonal shapes at every position.
  Array panel_part(const Transform& transform) const {
    Array part = Array::Zero(inputs.clocks.rows());
    for (Index at = 0; transform.log && at < length(task.shapes); ++at) {
      if (task.shapes[at].size()) part += profile_at(task.shapes[at], inputs.clocks.col(at));
    }
    return part;
  }

  Adjusted adjust(const Preparation& how, Index fitted_rows) const {
    Transform transform{how.log && can_log, 0, std::max(values.minCoeff(), 0.0) / 2};
    if (transform.log && transform.floor < 1e-100) {
      std::vector<double> positive = known_of((values > 0).select(values, missing));
      std::sort(positive.begin(), positive.end());
      transform.shift = quantile_of_sorted(positive, 0.25);
    }
    if (how.effects && plan.ahead) transform.effects = effects(transform, fitted_rows, 8).mean;
    // A series' own profiles are what it adds to the panel's.
    for (Index at = 0; transform.log && !how.profiles.empty() && at < length(task.shapes); ++at) {
      if (task.shapes[at].size()) transform.profiles.push_back({at, task.shapes[at]});
    }
    const Array scaled = transform.scaled(values);
    Array part = transform.known_part(model.covariates, inputs);
    for (const Index season : how.profiles) {
      Array rest = (scaled - part.head(rows)).head(fitted_rows);
      const auto clock = inputs.clocks.col(season);
      Array shape = fit_profile(std::move(rest), known, clock, plan.seasons[season], how.decay);
      part += profile_at(shape, clock);
      const auto is_alike = [&](const Profile& each) {
        return each.season == season && each.shape.size() == shape.size();
      };
      const auto shared =
          std::find_if(transform.profiles.begin(), transform.profiles.end(), is_alike);
      if (shared == transform.profiles.end()) {
        transform.profiles.push_back({season, std::move(shape)});
      } else {
        shared->shape += shape;
      }
    }
    Array result = scaled - part.head(rows);
    // A gap's bridge knows nothing of the covariates there.
    if (transform.effects.size() && !known.all())
      result = bridged_with(known.select(result, missing), how);
    return {std::move(transform), std::move(part), std::move(result)};
  }

  Array bridged_with(Array gappy, const Preparation& how) const {
    if (how.profiles.empty()) return bridged(gappy);
    fill_gaps(gappy, true);
    return gappy;
  }

  Mask has_covariates_;
  mutable std::mutex mutex_;
  mutable std::deque<std::pair<Key, Adjusted>> adjusted_;
};

}  // namespace echocast::ensemble

// The model of one series at its last row: how it forecasts, and how it takes in more rows.
#pragma once

#include "ensemble/blend.hpp"
#include "ensemble/events.hpp"
#include "ensemble/limits.hpp"
#include "ensemble/member.hpp"
#include "ensemble/spread.hpp"

namespace echocast::ensemble {

// The distribution at each step ahead.
struct Outlook {
  Array middle;  // before the limits
  Array sizes;   // of the errors
  Mask is_zero;
};

struct Model {
  double unit;         // the members see the values divided by this
  Indices seasons;     // their periods in steps
  Array first_clocks;  // of the fit. The rows that it is given count their clocks from these.
  Covariates covariates;
  Events events;
  Limits limits;
  std::vector<ZeroRule> zeros;
  std::vector<Transform> transforms;
  std::vector<Member> members;  // the first is a smoother with no logarithm, which cannot go astray
  Blend blend;
  Spread spread;
  Index stale = 0;  // the rows since the last value

  template <class Archive>
  void fields(Archive& field) {
    field("unit", unit);
    field("seasons", seasons);
    field("first_clocks", first_clocks);
    field("covariates", covariates);
    field("events", events);
    field("limits", limits);
    field("zeros", zeros);
    field("transforms", transforms);
    field("members", members);
    field("blend", blend);
    field("spread", spread);
    field("stale", stale);
  }

  // Whatever the kernels rely on to stay inside its arrays.
  void check(const Library& library) const {
    expect(1e-150 <= unit && unit <= 1e150 && 0 <= stale && stale < 1 << 30 &&
               limits.floor <= limits.cap,
           "a model's range is not valid");
    for (const Index period : seasons) expect(period >= 2, "a season is too short");
    expect(first_clocks.size() == length(seasons) && (first_clocks.abs() < 1e12).all(),
           "a season has no clock");
    covariates.check();
    events.check(covariates.ahead);
    for (const ZeroRule& rule : zeros) rule.check(length(seasons));
    for (const Transform& transform : transforms) transform.check(length(seasons), covariates);
    for (const Member& member : members) {
      expect(0 <= member.transform && member.transform < length(transforms),
             "a member has no transform");
      if (member.network) member.network->wiring.check(library, covariates, seasons);
      member.check(library);
    }
    expect(!members.empty() && members[0].smoother && !transforms[members[0].transform].log,
           "its first member is not the plain smoother");
    blend.check(length(members));
    spread.check();
  }

  Outlook outlook(const Library& library, const Rows& rows) {
    const Index steps = rows.size();
    const Inputs inputs = covariates.read(rows, 0, seasons, true);
    const std::vector<Array> parts = known_parts(inputs);
    Table forecasts(steps, length(members));
    for (Index at = 0; at < length(members); ++at) {
      forecasts.col(at) = members[at].forecast(library, inputs) + parts[members[at].transform];
      transforms[members[at].transform].unscale(forecasts.col(at));
    }
    const Array far_weights = blend.weights(blend.prior.cols() - 1);
    leave_far_rows_to_regressions(forecasts, inputs);
    Outlook result{blend.of(forecasts, 1, stale), Array(steps), Mask(steps)};
    const std::vector<Effect> effects = events.on(rows, steps);
    const double excess = blend.excess();
    for (Index step = 0; step < steps; ++step) {
      const Effect& effect = effects[step];
      const double ordinary = std::max(result.middle[step], limits.floor / unit);
      const Array apart = (forecasts.row(step).transpose() - result.middle[step])
                              .abs()
                              .min(10 * spread.size_at(stale + step, ordinary));
      const double discord = spread.discord * (apart == apart).select(apart * far_weights, 0).sum();
      const double size =
          effect.factor * (spread.size_at(stale + step, ordinary) + discord + excess);
      result.sizes[step] =
          unit * (effect.doubt > 0 ? std::hypot(size, 0.8 * effect.doubt * ordinary) : size);
      result.middle[step] = effect.factor * ordinary * unit + effect.shift;
      result.is_zero[step] = is_zero(rows, step, step);
    }
    return result;
  }

  Array point(const Outlook& outlook) const {
    Array path = outlook.middle;
    limits.hold(path);
    return outlook.is_zero.select(0, path);
  }

  // Turns a share at each step into the value with that share below it.
  template <class Path>
  void quantiles(const Outlook& outlook, Path&& path) const {
    for (Index step = 0; step < path.size(); ++step) {
      const double middle = outlook.middle[step];
      if (spread.chance > 0 && limits.floor >= 0) {
        path[step] = middle > 0 ? unit * spread.sparse_quantile(path[step], middle / unit) : 0;
      } else {
        path[step] = middle + outlook.sizes[step] * spread.shape.at(path[step]);
      }
      if (outlook.is_zero[step]) path[step] = 0;
      if (limits.is_whole) path[step] = std::round(path[step]) + 0.0;
    }
    limits.hold(path);
  }

  // Takes in the rows. If `predicts`, it gives its one-step prediction of each.
  Array observe(const Library& library, const Rows& rows, bool predicts) {
    const Index count = rows.size();
    const Inputs inputs = covariates.read(rows, count, seasons, false);
    const std::vector<Effect> effects = events.on(rows, count);
    const Array ordinary = ordinary_values(rows, effects) / unit;
    if ((ordinary < 0).any()) drop_logarithms();
    const std::vector<Array> parts = known_parts(inputs);
    Table predictions(count, length(members));
    for (Index at = 0; at < length(members); ++at) {
      const Transform& transform = transforms[members[at].transform];
      const Array& part = parts[members[at].transform];
      predictions.col(at) =
          members[at].observe(library, inputs, transform.scaled(ordinary) - part) + part;
      transform.unscale(predictions.col(at));
    }
    Array result = predicts ? blend.of(predictions, count, 0) : Array();
    for (Index row = 0; row < count; ++row) {
      if (predicts) {
        result[row] = effects[row].factor * result[row] * unit + effects[row].shift;
        limits.hold(result.segment(row, 1));
        if (is_zero(rows, row, 0)) result[row] = 0;
      }
      if (!std::isnan(rows.values[row]) && (!rows.wild[row] || effects[row].is_event))
        limits.observe(rows.values[row]);
      stale = std::isnan(ordinary[row]) ? stale + 1 : 0;
      if (stale) continue;
      blend.observe(predictions.row(row).transpose(), ordinary[row]);
      for (ZeroRule& rule : zeros) rule.observe(rows.clocks, row, ordinary[row]);
    }
    return result;
  }

  // As it would stand before these rows, which are its first, with the weights that it has now.
  void rewind(const Rows& rows) {
    Table table = rows.covariates;
    for (Index at = 0; at < table.cols(); ++at) {
      if (table.col(at).isNaN().all()) table.col(at) = covariates.mean[at];
      fill_gaps(table.col(at), true);
    }
    covariates.recent.rowwise() = table.row(0);
    const std::vector<Array> parts =
        known_parts(Covariates(covariates).read(rows, 0, seasons, false));
    Array ordinary = ordinary_values(rows, events.on(rows, rows.size())) / unit;
    fill_gaps(ordinary, true);
    if ((ordinary < 0).any()) drop_logarithms();
    const Index first = std::min<Index>(rows.size(), 4);
    for (Member& member : members) {
      member.rewind((transforms[member.transform].scaled(ordinary.head(first)) -
                     parts[member.transform].head(first))
                        .mean());
    }
    limits.last = std::min(limits.last, ordinary[0] * unit);
    // Only a phase that has never had a value was certain all along.
    for (ZeroRule& rule : zeros)
      rule.runs =
          (rule.ended == 0 && rule.runs >= rows.size() / rule.runs.size() - 1).select(rule.runs, 0);
  }

  // The values without the wild ones, as they would have been with no event.
  static Array ordinary_values(const Rows& rows, const std::vector<Effect>& effects) {
    return Array::NullaryExpr(rows.values.size(), [&](Index row) {
      const double value = rows.values[row];
      if (!rows.wild[row]) return effects[row].ordinary(value);
      return missing;
    });
  }

 private:
  std::vector<Array> known_parts(const Inputs& inputs) const {
    std::vector<Array> parts;
    for (const Transform& transform : transforms)
      parts.push_back(transform.known_part(covariates, inputs));
    return parts;
  }

  bool is_zero(const Rows& rows, Index row, Index ahead) const {
    return std::any_of(zeros.begin(), zeros.end(),
                       [&](const ZeroRule& rule) { return rule.is_zero(rows.clocks, row, ahead); });
  }

  void drop_logarithms() {
    Indices kept;
    std::vector<Member> plain;
    for (Index at = 0; at < length(members); ++at) {
      if (!transforms[members[at].transform].log)
        kept.push_back(at), plain.push_back(std::move(members[at]));
    }
    members = std::move(plain);
    const Table prior = blend.prior(kept, Eigen::placeholders::all);
    blend = {prior.rowwise() / prior.colwise().sum(),
             blend.usual(kept),
             blend.recent(kept),
             blend.memory,
             blend.shock,
             blend.lowest,
             blend.trimmed};
  }

  // Members that agree inside the covariates' range part beyond it. There, only regressions of the
  // form that has fitted better count.
  void leave_far_rows_to_regressions(Table& forecasts, const Inputs& inputs) const {
    const Mask trusted = Mask::NullaryExpr(length(members), [&](Index at) {
      const Transform& transform = transforms[members[at].transform];
      return transform.effects.size() && transform.log == covariates.by_factor;
    });
    for (Index row = 0; covariates.ahead && row < forecasts.rows(); ++row) {
      if (!(trusted && forecasts.row(row).transpose().isFinite()).any()) continue;
      if (covariates.is_far(inputs, row))
        forecasts.row(row) = trusted.transpose().select(forecasts.row(row), missing);
    }
  }
};

}  // namespace echocast::ensemble

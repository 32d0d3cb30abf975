// What values a series can take: floors, caps, running totals, whole numbers and certain zeros.
#pragma once

#include "ensemble/profile.hpp"

namespace echocast::ensemble {

// Each limit holds until a value breaks it.
struct Limits {
  static constexpr double none = 1e300;

  double floor = -none, cap = none;
  bool is_total = false, is_whole = false;
  double last = 0;

  template <class Archive>
  void fields(Archive& field) {
    field("floor", floor);
    field("cap", cap);
    field("is_total", is_total);
    field("is_whole", is_whole);
    field("last", last);
  }

  static Limits fitted(const Array& values) {
    const std::vector<double> known = known_of(values);
    const Eigen::Map<const Array> all(known.data(), length(known));
    const double lowest = all.minCoeff(), highest = all.maxCoeff();
    Limits limits;
    if (lowest == 0 || (lowest > 0 && !falls_steadily(values))) limits.floor = 0;
    if (piles_up(-all)) limits.floor = lowest;
    if (piles_up(all)) limits.cap = highest;
    const Array steps = all.tail(all.size() - 1) - all.head(all.size() - 1);
    limits.is_total = steps.size() >= 30 && (steps >= 0).all() && (steps > 0).count() >= 8;
    limits.is_whole = lowest >= 0 && all.size() >= 3 && (all == all.round()).all();
    limits.last = known.back();
    return limits;
  }

  void observe(double value) {
    if (value < floor) floor = value < 0 ? -none : 0;
    if (value > cap) cap = none;
    is_total &= value >= last;
    is_whole &= value == std::round(value);
    last = value;
  }

  // On values that follow each other in time.
  template <class Path>
  void hold(Path&& path) const {
    double lowest = is_total ? last : floor;
    for (Index at = 0; at < path.size(); ++at) {
      path[at] = std::min(std::max(path[at], lowest), cap);
      if (is_total) lowest = path[at];
    }
  }

 private:
  // Whether the series keeps coming back to its highest value, more often than to the next one.
  static bool piles_up(const Array& values) {
    const double highest = values.maxCoeff();
    const Mask is_top = values == highest;
    const Index rows = values.size(), count = is_top.count();
    const Index visits = is_top[0] + (is_top.tail(rows - 1) && !is_top.head(rows - 1)).count();
    if (visits < 3 || count < 0.02 * rows) return false;
    const double next = is_top.select(-none, values).maxCoeff();
    const Index next_count = (values == next).count();
    return count > next_count + 2 * std::sqrt(next_count) && (values < next).count() > 0.1 * rows;
  }

  // Whether its latest rows fall along a line, and not toward 0 as a decay does.
  static bool falls_steadily(const Array& values) {
    const Index rows = std::min<Index>(values.size(), 60);
    Array latest = values.tail(rows);
    fill_gaps(latest, true);
    if (rows < 12 || latest[rows - 1] >= latest[0]) return false;
    const Array time = Array::LinSpaced(rows, -1, 1), logs = latest.log();
    const auto line = [&](const Array& y) {
      return Array(y.mean() + time * (time * y).sum() / time.square().sum());
    };
    const double off_line = (latest - line(latest)).square().sum();
    return off_line < 0.05 * (latest - latest.mean()).square().sum() &&
           2 * off_line < (latest - line(logs).exp()).square().sum();
  }
};

// A phase of a season, or the whole series, is certain to be 0 after a long enough run of zeros.
struct ZeroRule {
  Index season;  // -1 for the whole series
  Index needed;  // zeros in a row
  Array runs;    // at each phase
  Array ended;   // the longest run at each phase that a value has ended

  template <class Archive>
  void fields(Archive& field) {
    field("season", season);
    field("needed", needed);
    field("runs", runs);
    field("ended", ended);
  }

  void check(Index seasons) const {
    expect(-1 <= season && season < seasons && runs.size() && ended.size() == runs.size(),
           "a rule for zeros is not valid");
  }

  // A run is long enough if chance would not give it, and such runs have next to never ended.
  static ZeroRule fitted(const Array& values, const Table& clocks, Index season, Index period,
                         Index fewest) {
    ZeroRule rule{season, 0, Array::Zero(period), Array::Zero(period)};
    const double share = ((values == 0).count() + 1.0) / ((values == values).count() + 2);
    Array trials = Array::Zero(values.size() + 2), endings = trials;
    for (Index row = 0; row < values.size(); ++row) {
      if (std::isnan(values[row])) continue;
      const auto run = static_cast<Index>(rule.runs[rule.phase(clocks, row)]);
      ++trials[run];
      endings[run] += values[row] != 0;
      rule.observe(clocks, row, values[row]);
    }
    for (Index run = values.size(); run >= 0; --run)
      trials[run] += trials[run + 1], endings[run] += endings[run + 1];
    const double chance = season < 0 ? 1e-7 : 1e-3 / period;  // to end a series is the larger claim
    rule.needed = std::max<Index>(fewest, std::lround(std::log(chance) / std::log(share)));
    while (rule.needed <= values.size() &&
           endings[rule.needed] > trials[rule.needed] * (1 - share) / 20)
      ++rule.needed;
    return rule;
  }

  void observe(const Table& clocks, Index row, double value) {
    const Index at = phase(clocks, row);
    if (value != 0) ended[at] = std::max(ended[at], runs[at]);
    runs[at] = value == 0 ? runs[at] + 1 : 0;
  }

  // Where such a run has ended before, as the winter's dark hours do, it holds only for a while.
  bool is_zero(const Table& clocks, Index row, Index ahead) const {
    const Index at = phase(clocks, row);
    return runs[at] >= needed && (ended[at] < needed || ahead / runs.size() < needed);
  }

  Index phase(const Table& clocks, Index row) const {
    return season < 0 ? 0 : phase_of(clocks(row, season), runs.size());
  }
};

}  // namespace echocast::ensemble

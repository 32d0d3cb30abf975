// Finds the events of a series: codes whose days differ from the days around, and all alike.
#pragma once

#include <map>
#include <optional>

#include "ensemble/events.hpp"

namespace echocast::ensemble {

class EventSearch {
 public:
  // A row is compared with those a whole number of `cycle`s away. `ahead` covariates may be flags.
  EventSearch(const Rows& rows, Index ahead, Index cycle)
      : rows_(rows), cycle_(cycle), values_(rows.values) {
    for (Index column = 0; column < ahead; ++column) {
      for (const int value : {0, 1}) sort_flag(flag_code(column, value));
    }
    const Index known = (values_ == values_).count();
    is_sparse_ = (values_ == 0).count() > 0.6 * known;
    by_shift_ = is_sparse_ || (values_ < 0).any();
  }

  bool acts_by_factor() const { return !by_shift_; }
  bool is_sparse() const { return is_sparse_; }
  const Array& values() const { return values_; }

  // Takes out what a covariate adds to the values or to their logarithm, unless it is a flag.
  void leave_out(Index column, const Array& effect) {
    const auto is_it = [=](Index code) { return flag_column(code) == column; };
    if (std::any_of(flags_.begin(), flags_.end(), is_it)) return;
    values_ = by_shift_ ? Array(values_ - effect) : Array(values_ / effect.exp());
  }

  // The panel's events stand in for those that this series has not had the chance to show.
  Events run(const std::vector<Event>& of_panel) {
    Events found;
    if (rows_.days.cols() > 2 || !flags_.empty()) {
      Mask is_special = Mask::NullaryExpr(values_.size(), [&](Index row) { return is_named(row); });
      // The second round compares with days that are no events themselves.
      for (int round = 0; round < 2 && (round == 0 || !found.list.empty()); ++round) {
        const std::vector<Effect> effects = found.on(rows_, values_.size());
        for (Index row = 0; row < values_.size(); ++row) is_special[row] |= effects[row].is_event;
        found.weekdays = gather_days(is_special);
        found.list = select();
      }
    }
    for (const Event& event : of_panel) {
      const auto is_same = [&](const auto& each) { return each.code == event.code; };
      const auto own = std::find_if(candidates_.begin(), candidates_.end(), is_same);
      const bool is_unseen = event.code < 0 ? count_flag(event.code) == 0
                                            : own == candidates_.end() || !own->can_show();
      if (is_unseen && !(values_ < 0).any()) found.list.insert(found.list.begin(), event);
    }
    for (const Index code : closures_) found.list.push_back({code, 0});
    if (found.list.empty()) found.weekdays.resize(0);
    return found;
  }

  // The codes that would have been found had they been events.
  Indices tested() const {
    Indices codes = closures_;
    for (const Candidate& candidate : candidates_) {
      if (candidate.can_show()) codes.push_back(candidate.code);
    }
    return codes;
  }

 private:
  // The rows of one day that have the same flags. Values are shares of the week's mean level, or,
  // where events act by a shift, differences from the ordinary.
  struct Day {
    Index row;
    double value, ordinary, expected;
    Index owner = -1;  // the candidate that explains it
  };

  struct Candidate {
    Index code;
    Indices days;
    std::optional<Event> event;

    bool is_named() const { return code < 0 || code >= first_holiday_code; }
    bool can_show() const { return length(days) >= (is_named() ? 1 : 2); }
  };

  struct Fit {
    Event event;
    double gain = 0, squares = 0;
    Index days = 0, parameters = 1;
  };

  Index count_flag(Index code) const {
    Index count = 0;
    for (Index row = 0; row < values_.size(); ++row)
      count += has_flag(rows_, row, code) && !std::isnan(rows_.values[row]);
    return count;
  }

  // A flag closes the series if it is 0 on all its rows, beyond chance. Else a rare one may be an
  // event.
  void sort_flag(Index code) {
    double flagged = 0, closed = 0, others = 0, other_zeros = 0;
    bool is_binary = true;
    for (Index row = 0; row < values_.size(); ++row) {
      const double covariate = rows_.covariates(row, flag_column(code));
      is_binary &= covariate == 0 || covariate == 1 || std::isnan(covariate);
      if (std::isnan(values_[row])) continue;
      const bool is_flagged = has_flag(rows_, row, code);
      ++(is_flagged ? flagged : others);
      (is_flagged ? closed : other_zeros) += values_[row] == 0;
    }
    if (closed == flagged && others > other_zeros &&
        std::pow((other_zeros + 0.5) / (others + 1), closed) < 1e-3) {
      closures_.push_back(code);
      for (Index row = 0; row < values_.size(); ++row) {
        if (has_flag(rows_, row, code)) values_[row] = missing;
      }
    } else if (is_binary && flagged > 0 && flagged < 0.1 * (flagged + others)) {
      flags_.push_back(code);
    }
  }

  // Whether it has a rare flag, or is a holiday itself. The first code says so.
  bool is_named(Index row) const {
    const auto is_set = [&](Index code) { return has_flag(rows_, row, code); };
    return (rows_.days.cols() > 2 && rows_.days(row, 2) == first_holiday_code) ||
           std::any_of(flags_.begin(), flags_.end(), is_set);
  }

  // The middle of the six nearest plain rows at the same phase.
  double ordinary_at(Index row, const Mask& is_special, std::vector<double>& near) const {
    near.clear();
    for (Index cycles = 1; cycles <= 12 && length(near) < 6; ++cycles) {
      for (const Index other : {row - cycles * cycle_, row + cycles * cycle_}) {
        if (0 <= other && other < values_.size() && !is_special[other] &&
            !std::isnan(values_[other]))
          near.push_back(values_[other]);
      }
    }
    if (length(near) < 3) return missing;
    return is_sparse_ ? Eigen::Map<Array>(near.data(), length(near)).mean() : median(near);
  }

  bool is_same_day(Index row, Index other) const {
    const auto is_alike = [&](Index code) {
      return has_flag(rows_, row, code) == has_flag(rows_, other, code);
    };
    return rows_.days.cols() && rows_.days(row, 0) == rows_.days(other, 0) &&
           std::all_of(flags_.begin(), flags_.end(), is_alike);
  }

  // Fills days_ and candidates_, and gives the level of each weekday.
  Array gather_days(const Mask& is_special) {
    days_.clear();
    std::vector<double> near;
    Array sums = Array::Zero(7), counts = sums;
    const auto weekday = [&](Index row) {
      return rows_.days.cols() && cycle_ > 1 ? rows_.days(row, 1) : 0;
    };
    for (Index row = 0, end; row < values_.size(); row = end) {
      double value = 0, ordinary = 0, count = 0;
      for (end = row; end < values_.size() && (end == row || is_same_day(row, end)); ++end) {
        const double usual =
            std::isnan(values_[end]) ? missing : ordinary_at(end, is_special, near);
        if (!std::isnan(usual)) value += values_[end], ordinary += usual, ++count;
      }
      if (count == 0 || (!by_shift_ && ordinary <= 0)) continue;
      days_.push_back({row, value / count, ordinary / count});
      sums[weekday(row)] += ordinary / count;
      ++counts[weekday(row)];
    }
    const double mean = sums.sum() / std::max(counts.sum(), 1.0);
    const Array levels =
        by_shift_ ? Array(Array::Ones(7)) : (counts > 0).select(sums / counts / mean, 1);

    std::map<std::pair<Index, Index>, Indices> by_code;  // in the order that settles ties
    for (Index at = 0; at < length(days_); ++at) {
      Day& day = days_[at];
      const double level = by_shift_ ? 0 : levels[weekday(day.row)];
      day.value = by_shift_ ? day.value - day.ordinary : day.value / day.ordinary * level;
      day.ordinary = day.expected = level;
      for (const Index code : flags_) {
        if (has_flag(rows_, day.row, code)) by_code[{0, code}].push_back(at);
      }
      for (Index column = 2; column < rows_.days.cols(); ++column) {
        const Index code = rows_.days(day.row, column);
        if (code >= 0) by_code[{code < first_holiday_code ? 2 : 1, code}].push_back(at);
      }
    }
    candidates_.clear();
    for (auto& [key, days] : by_code) candidates_.push_back({key.second, std::move(days)});
    return levels;
  }

  // An event with fewer days is the more particular one, and keeps its days.
  bool may_take(Index candidate, const Day& day) const {
    return day.owner < 0 || day.owner == candidate ||
           candidates_[day.owner].days.size() > candidates_[candidate].days.size();
  }

  static double expected(const Event& event, const Day& day) {
    return event.factor * day.ordinary + event.share + event.shift;
  }

  // Least squares on the days that it would have. A holiday may be alike on every weekday.
  Fit fit(Index candidate, double variance) const {
    Fit result{{candidates_[candidate].code}};
    double x = 0, y = 0, xx = 0, xy = 0, yy = 0, before = 0;
    for (const Index at : candidates_[candidate].days) {
      const Day& day = days_[at];
      if (!may_take(candidate, day)) continue;
      x += day.ordinary, y += day.value, ++result.days;
      xx += day.ordinary * day.ordinary, xy += day.ordinary * day.value,
          yy += day.value * day.value;
      before += (day.value - day.expected) * (day.value - day.expected);
    }
    const auto count = static_cast<double>(result.days);
    if (count == 0) return result;
    Event& event = result.event;
    if (by_shift_) {
      event.shift = y / count;
      result.squares = yy - y * event.shift;
    } else {
      event.factor = xy / xx;
      result.squares = yy - xy * event.factor;
      const double spread = xx - x * x / count, slope = (xy - x * y / count) / spread;
      const double with_share = yy - y * y / count - slope * slope * spread;
      if (count >= 3 && spread > 0.05 && result.squares - with_share > 4 * variance) {
        event.factor = slope, event.share = (y - slope * x) / count;
        result.squares = with_share, result.parameters = 2;
      }
    }
    result.squares = std::max(result.squares, 0.0);
    result.gain = before - result.squares;
    // The scatter of its days beyond the noise, and the error of their mean.
    const double beyond = std::max(
        result.squares / std::max<Index>(result.days - result.parameters, 1) - variance, 0.0);
    if (!by_shift_ && y > 0)
      event.doubt = std::sqrt((beyond + result.squares / (count * count)) * count / xx);
    return result;
  }

  // How likely it is that so many of its days lie as far out as they do, given how many others do.
  // Promotions that nobody has flagged would otherwise pass for events.
  double chance_of(Index candidate, const Fit& tried) const {
    const auto miss = [](const Day& day) { return day.value - day.expected; };
    double sum = 0, own = 0, all = 0;
    for (const Index at : candidates_[candidate].days)
      sum += may_take(candidate, days_[at]) * miss(days_[at]);
    const auto is_far = [&](const Day& day) {
      return miss(day) * sum > 0.5 * sum * sum / tried.days;
    };
    for (const Index at : candidates_[candidate].days)
      own += may_take(candidate, days_[at]) && is_far(days_[at]);
    for (const Day& day : days_) all += is_far(day);
    const double usual = (all - own + 0.5) / (length(days_) - tried.days + 1),
                 share = own / tried.days;
    if (share <= usual) return 1;
    return std::pow(usual / share, own) *
           std::pow((1 - usual) / (1 - share + 1e-9), tried.days - own);  // Chernoff's bound
  }

  // Takes the candidate that explains most, for as long as one is clear of chance.
  std::vector<Event> select() {
    Indices chosen;
    while (length(days_) >= 14 && length(chosen) < 300) {
      double sizes = 0, squares = 0;
      for (const Day& day : days_)
        sizes += std::abs(day.value - day.expected),
            squares += std::pow(day.value - day.expected, 2);
      const double deviation =
          is_sparse_ ? std::sqrt(squares / length(days_)) : 1.25 * sizes / length(days_);
      const double variance = std::pow(std::max(deviation, by_shift_ ? 1e-100 : 1e-3), 2);
      Index best = -1;
      double most = 0;
      for (Index at = 0; at < length(candidates_); ++at) {
        if (candidates_[at].event) continue;
        const Fit tried = fit(at, variance);
        // The calendar has over a thousand codes, so some will look real by chance.
        const bool is_named = candidates_[at].is_named();
        const double scatter = (3 * variance + tried.squares) /
                               (3 + std::max<Index>(tried.days - tried.parameters, 0));
        const double needed = is_named ? 9 : 25;
        if (tried.gain <= std::max(needed * variance, most * (1 + 1e-9)) ||
            tried.days < (is_named ? 1 : 2))
          continue;
        // Occurrences that differ in size must be all the less likely by chance.
        const double allowed = tried.gain < needed * scatter ? 1e-6 : is_named ? 0.05 : 1e-4;
        if (chance_of(at, tried) < allowed) best = at, most = tried.gain;
      }
      if (best < 0) break;
      chosen.push_back(best);
      for (const Index at : candidates_[best].days) {
        if (may_take(best, days_[at])) days_[at].owner = best;
      }
      for (const Index at : chosen) candidates_[at].event = fit(at, variance).event;
      for (Day& day : days_) {
        if (day.owner >= 0) day.expected = expected(*candidates_[day.owner].event, day);
      }
    }
    std::reverse(chosen.begin(), chosen.end());
    std::stable_sort(chosen.begin(), chosen.end(), [&](Index a, Index b) {
      return candidates_[a].days.size() > candidates_[b].days.size();
    });
    std::vector<Event> events;
    for (const Index at : chosen) {
      if (fit(at, 0).days) events.push_back(*candidates_[at].event);
    }
    return events;
  }

  const Rows& rows_;
  const Index cycle_;
  Array values_;
  Indices closures_, flags_;
  bool is_sparse_, by_shift_;
  std::vector<Day> days_;
  std::vector<Candidate> candidates_;
};

}  // namespace echocast::ensemble

// Days and flags on which a series leaves its ordinary course.
#pragma once

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// Codes from here up are holidays that the caller has named. Lower ones are days of the calendar.
inline constexpr Index first_holiday_code = 1 << 20;

// A code below -1 stands for a covariate that is 0, or 1.
inline Index flag_code(Index column, int value) { return -2 - 2 * column - value; }
inline Index flag_column(Index code) { return (-2 - code) / 2; }
inline bool has_flag(const Rows& rows, Index row, Index code) {
  return rows.covariates(row, flag_column(code)) == (-2 - code) % 2;
}

// On its rows the value is: factor * ordinary + share * the week's mean level + shift.
struct Event {
  Index code;
  double factor = 1, share = 0, shift = 0;
  double doubt = 0;  // how much it differs between occurrences, as a share of the ordinary value

  template <class Archive>
  void fields(Archive& field) {
    field("code", code);
    field("factor", factor);
    field("share", share);
    field("shift", shift);
    field("doubt", doubt);
  }
};

// On one row the value is factor * ordinary + shift.
struct Effect {
  bool is_event = false;
  double factor = 1, shift = 0, doubt = 0;

  // NaN where the value says little about it.
  double ordinary(double value) const {
    return factor >= 0.5 && shift == 0 && doubt < 0.1 ? value / factor : missing;
  }
};

struct Events {
  std::vector<Event> list;  // where several fall on a row, the last counts
  Array weekdays;           // the level of each over the week's mean, or none

  template <class Archive>
  void fields(Archive& field) {
    field("list", list);
    field("weekdays", weekdays);
  }

  void check(Index covariates) const {
    expect(weekdays.size() == 0 || weekdays.size() == 7, "a week has no seven days");
    for (const Event& event : list) {
      expect(event.code >= 0 || (event.code < -1 && flag_column(event.code) < covariates),
             "an event has no covariate");
    }
  }

  double weekday_level(const Rows& rows, Index row) const {
    return weekdays.size() && rows.days.cols() ? weekdays[rows.days(row, 1)] : 1;
  }

  std::vector<Effect> on(const Rows& rows, Index count) const {
    std::vector<Effect> effects(count);
    for (Index row = 0; row < count && !list.empty(); ++row) {
      const auto falls = [&](const Event& event) {
        if (event.code < 0) return has_flag(rows, row, event.code);
        return rows.days.cols() &&
               (rows.days.row(row).tail(rows.days.cols() - 2) == event.code).any();
      };
      const auto event = std::find_if(list.rbegin(), list.rend(), falls);
      if (event == list.rend()) continue;
      const double factor = event->factor + event->share / std::max(weekday_level(rows, row), 0.05);
      effects[row] = {true, std::max(factor, 0.0), event->shift, event->doubt};
    }
    return effects;
  }
};

}  // namespace echocast::ensemble

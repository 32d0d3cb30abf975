// What a fit is told: the candidates to try, and what the other series of the panel have shown.
#pragma once

#include "ensemble/events.hpp"
#include "ensemble/fit/effects.hpp"
#include "ensemble/network.hpp"
#include "ensemble/spread.hpp"

namespace echocast::ensemble {

// How a series is turned into steps.
struct Preparation {
  bool log, effects;
  Indices profiles;  // the seasons whose shape is taken out
  double decay;
  Indices differences;

  template <class Archive>
  void fields(Archive& field) {
    field("log", log);
    field("effects", effects);
    field("profiles", profiles);
    field("decay", decay);
    field("differences", differences);
  }
};

// Smoothers, or readouts of one network, on the same steps. Each is a candidate member.
struct Recipe {
  Index role;  // of its first candidate. A role means the same in every series.
  Preparation preparation;
  bool for_dense, for_sparse;  // the series that it suits
  Array merits;  // the logarithm of a weight before any test: one for all, or one for each
  double sparse_merit;
  std::vector<Table> smoothers;  // the variants from which each is chosen
  std::optional<Wiring> wiring;
  Array penalties;  // none for the readout that the weights come with
  bool robust;      // the last fit aims at the median
  Index block;      // the steps that a readout predicts at once

  template <class Archive>
  void fields(Archive& field) {
    field("role", role);
    field("preparation", preparation);
    field("for_dense", for_dense);
    field("for_sparse", for_sparse);
    field("merits", merits);
    field("sparse_merit", sparse_merit);
    field("smoothers", smoothers);
    field("wiring", wiring);
    field("penalties", penalties);
    field("robust", robust);
    field("block", block);
  }

  bool is_pooled() const { return wiring && !penalties.size(); }
  Index candidates() const {
    return wiring ? std::max<Index>(penalties.size(), 1) : length(smoothers);
  }
};

// For series of one size and kind.
struct Plan {
  Indices seasons;
  Index cycle;                  // the season within which events are told from ordinary rows, or 1
  Index lull;                   // fewer zeros in a row than this are no end
  Index horizon;                // of the tests
  Index ahead;                  // the number of covariates known ahead
  Indices lags, past_lags;      // of the covariates
  std::vector<Recipe> recipes;  // the first has smoothers with no logarithm, and suits any series

  template <class Archive>
  void fields(Archive& field) {
    field("seasons", seasons);
    field("cycle", cycle);
    field("lull", lull);
    field("horizon", horizon);
    field("ahead", ahead);
    field("lags", lags);
    field("past_lags", past_lags);
    field("recipes", recipes);
  }
};

// Any part may be empty.
struct Panel {
  std::vector<Event> events;
  Belief effects;   // under a logarithm: as exponentials, and then as powers
  Table bonuses;    // (roles, dense and sparse series): added to the merits
  double boldness;  // how far a series goes by its own tests
  SpreadPrior errors;

  template <class Archive>
  void fields(Archive& field) {
    field("events", events);
    field("effects", effects);
    field("bonuses", bonuses);
    field("boldness", boldness);
    field("errors", errors);
  }
};

// One series to fit.
struct Task {
  Rows rows;  // they go on for the plan's horizon past the values, of which the last is known
  Array first_clocks;  // taken off the rows', so that nothing depends on rows that are not fitted
  const Plan* plan;
  std::vector<Array> shapes;  // the panel's profile of each season under a logarithm, or none
};

}  // namespace echocast::ensemble

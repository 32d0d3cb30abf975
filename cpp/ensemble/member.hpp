// One member of a series' ensemble, at the series' last row: a smoother, a network, or a
// smoother and a network that predicts its errors.
#pragma once

#include "ensemble/network.hpp"
#include "ensemble/smoother.hpp"
#include "ensemble/transform.hpp"

namespace echocast::ensemble {

struct Member {
  Index transform;  // its place among the model's
  Indices differences;
  Array recent;  // the adjusted values that the next differences need
  std::optional<Smoother> smoother;
  std::optional<NetworkPredictor> network;

  template <class Archive>
  void fields(Archive& field) {
    field("transform", transform);
    field("differences", differences);
    field("recent", recent);
    field("smoother", smoother);
    field("network", network);
  }

  void check(const Library& library) const {
    expect(differences.size() <= 2 &&
               std::all_of(differences.begin(), differences.end(),
                           [](Index lag) { return lag > 0; }) &&
               Differences(differences).memory == recent.size(),
           "a member's differences are not valid");
    expect(smoother || network, "a member is no smoother or network");
    if (network) network->check(library);
    if (!smoother) return;
    for (const double share : {smoother->weight, smoother->trend_weight, smoother->damping}) {
      expect(0 <= share && share <= 1, "a smoother is not valid");
    }
  }

  // The adjusted values at the positions of `inputs`.
  Array forecast(const Library& library, const Inputs& inputs) const {
    Table steps = Table::Zero(1, inputs.clocks.rows());
    if (network) network->forecast(library, inputs, steps);
    if (smoother) errors_to_steps(*smoother, steps.row(0));
    Differences(differences).sum(steps, recent, {recent.size()});
    return steps.row(0).transpose();
  }

  // Takes in adjusted values, and gives its prediction of each. Those bridge NaN.
  Array observe(const Library& library, const Inputs& inputs, const Array& values) {
    const Differences terms(differences);
    Array adjusted(terms.memory + values.size()), predictions(values.size());
    adjusted.head(terms.memory) = recent;
    const auto step_at = [&](Index row, double predicted, double bridge) {
      double* value = &adjusted[terms.memory + row];
      const double earlier = terms.earlier(value), smoothed = smoother ? smoother->next() : 0;
      predictions[row] = smoothed + predicted - earlier;
      *value = std::isnan(values[row]) ? smoothed + bridge - earlier : values[row];
      if (smoother) smoother->observe(*value + earlier);
      return *value + earlier - smoothed;
    };
    if (network) network->observe(library, inputs, values.size(), step_at);
    for (Index row = 0; !network && row < values.size(); ++row) step_at(row, 0, 0);
    recent = adjusted.tail(terms.memory);
    return predictions;
  }

  // As it would stand before any row, at that adjusted level.
  void rewind(double level) {
    recent = level;
    if (smoother) smoother->error = smoother->trend = 0;
    if (!network) return;
    network->state = network->rows_seen = 0;
    const double step = ((differences.empty() ? level : 0) - network->shift) / network->scale;
    network->window = std::clamp(step, -network->furthest, network->furthest);
  }
};

}  // namespace echocast::ensemble

// What one series can tell the others of its pool.
#pragma once

#include "ensemble/fit/network_candidates.hpp"

namespace echocast::ensemble {

struct Survey {
  std::vector<Event> events;
  Indices tested_codes;
  Belief effects;  // as Panel has them
  std::vector<Array> shapes;
  std::vector<RowMatrix> samples;  // for each pooled recipe

  template <class Archive>
  void fields(Archive& field) {
    field("events", events);
    field("tested_codes", tested_codes);
    field("effects", effects);
    field("shapes", shapes);
    field("samples", samples);
  }

  static Survey of(const Task& task, const Panel& panel, const Library& library, Index most_samples,
                   Interrupt& interrupt) {
    const History history(task, panel);
    const Plan& plan = *task.plan;
    const Index size = 2 * plan.ahead;
    Survey survey{history.model.events.list,
                  history.tested_codes,
                  {Array::Zero(2 * size), Array::Zero(2 * size)}};
    if (history.can_log) {
      Preparation how{true, true, {}, 1, {}};
      for (Index at = 0; at < length(plan.seasons) && 2 * plan.seasons[at] <= history.rows &&
                         plan.seasons[at] <= 12000;
           ++at)
        how.profiles.push_back(at);
      const Transform& transform = history.adjusted(how, history.rows).transform;
      for (const Profile& profile : transform.profiles) survey.shapes.push_back(profile.shape);
      const Belief own = size ? history.effects(transform, history.rows, 0) : Belief{};
      for (Index at = 0; at < size; ++at) {
        const Index place = at + size * history.model.covariates.is_power(at % plan.ahead);
        survey.effects.mean[place] = own.mean[at],
        survey.effects.variance[place] = own.variance[at];
      }
    }
    for (const Recipe& recipe : plan.recipes) {
      if (!recipe.is_pooled()) continue;
      const bool suits = history.is_sparse ? recipe.for_sparse : recipe.for_dense;
      survey.samples.push_back(
          suits ? NetworkCandidates(history, recipe, library, interrupt).samples(most_samples)
                : RowMatrix());
    }
    return survey;
  }
};

}  // namespace echocast::ensemble

// Turns a series into what a member predicts, and its forecasts back.
#pragma once

#include "ensemble/covariates.hpp"
#include "ensemble/profile.hpp"

namespace echocast::ensemble {

struct Profile {
  Index season;
  Array shape;

  template <class Archive>
  void fields(Archive& field) {
    field("season", season);
    field("shape", shape);
  }
};

// The adjusted series is the values, or their logarithm, less the covariates' effects and the
// seasonal profiles.
struct Transform {
  bool log = false;
  double shift = 0;  // added before the logarithm
  double floor = 0;  // what a later 0 counts as, where there is no shift
  Array effects;     // of Covariates::regressors, or none
  std::vector<Profile> profiles;

  template <class Archive>
  void fields(Archive& field) {
    field("log", log);
    field("shift", shift);
    field("floor", floor);
    field("effects", effects);
    field("profiles", profiles);
  }

  void check(Index seasons, const Covariates& covariates) const {
    expect(!effects.size() || effects.size() == covariates.size_regressed(),
           "an effect has no covariate");
    expect(!log || (shift >= 0 && floor >= 0 && shift + floor > 0), "a logarithm has no shift");
    for (const Profile& profile : profiles) {
      expect(0 <= profile.season && profile.season < seasons && profile.shape.size(),
             "no such season");
    }
  }

  // The effects and the profiles at each position.
  Array known_part(const Covariates& covariates, const Inputs& inputs) const {
    Array part = Array::Zero(inputs.clocks.rows());
    if (effects.size()) part = covariates.regressors(inputs, log).matrix() * effects.matrix();
    for (const Profile& profile : profiles)
      part += profile_at(profile.shape, inputs.clocks.col(profile.season));
    return part;
  }

  Array scaled(const Array& values) const {
    return log ? Array(((values == 0).select(floor, values) + shift).log()) : values;
  }

  template <class Values>
  void unscale(Values&& values) const {
    if (log) values = values.template min<Eigen::PropagateNaN>(200.0).exp() - shift;
  }
};

// A step is the adjusted value, plus each of these factors times the one so many rows before it.
class Differences {
 public:
  explicit Differences(const Indices& lags) {
    for (const Index lag : lags) {
      for (Index at = 0, count = length(terms_); at < count; ++at) {
        terms_.push_back({terms_[at].lag + lag, -terms_[at].factor});
      }
      terms_.push_back({lag, -1});
      memory += lag;
    }
  }

  // What the rows before `row` add to its step.
  double earlier(const double* row) const {
    double sum = 0;
    for (const Term term : terms_) sum += term.factor * row[-term.lag];
    return sum;
  }

  // Turns (origins, horizon) steps into the adjusted values that follow adjusted[:origin].
  void sum(Table& steps, const Array& adjusted, const Indices& origins) const {
    for (Index ahead = 0; ahead < steps.cols(); ++ahead) {
      for (const Term term : terms_) {
        if (term.lag <= ahead) {
          steps.col(ahead) -= term.factor * steps.col(ahead - term.lag);
          continue;
        }
        for (Index at = 0; at < steps.rows(); ++at) {
          steps(at, ahead) -= term.factor * adjusted[origins[at] + ahead - term.lag];
        }
      }
    }
  }

  Index memory = 0;

 private:
  struct Term {
    Index lag;
    double factor;
  };
  std::vector<Term> terms_;
};

}  // namespace echocast::ensemble

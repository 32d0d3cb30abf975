// Fits the candidates of one recipe, and forecasts from past origins without seeing beyond them.
#pragma once

#include "ensemble/fit/history.hpp"
#include "threads/interrupt.hpp"

namespace echocast::ensemble {

// The recipe turns the values into adjusted ones, whose differences are the steps. Step k leads to
// row k + memory.
class Candidates {
 public:
  Candidates(const History& history, const Recipe& recipe)
      : history_(history),
        recipe_(recipe),
        differences_(recipe.preparation.differences),
        memory_(differences_.memory) {}
  virtual ~Candidates() = default;

  // Whether the first fold leaves enough rows to fit.
  virtual bool is_possible() const = 0;

  // Writes a column for each candidate, of its forecasts from each origin at each step.
  void test(Eigen::Ref<Table> forecasts, const Interrupt& interrupt) {
    const Index origins = length(history_.origins);
    Index first = 0;
    for (const Indices& fold : history_.folds) {
      if (interrupt.stopped()) return;
      // On many rows a mean shape or an effect hardly moves, so later folds can add to the first.
      const bool is_settled = history_.rows > 2000 && recipe_.preparation.decay == 1;
      if (!first || (refits() && !is_settled)) prepare(fold[0]);
      learn(fold[0]);
      Table steps(length(fold), std::min(history_.plan.horizon, history_.rows - fold[0]));
      for (Index at = 0; at < recipe_.candidates(); ++at) {
        steps_after(at, fold, steps);
        differences_.sum(steps, adjusted_->values, fold);
        for (Index row = 0; row < steps.rows(); ++row)
          steps.row(row) += adjusted_->part.segment(fold[row], steps.cols()).transpose();
        adjusted_->transform.unscale(steps);
        Eigen::Map<Table>(&forecasts(0, at), origins, history_.plan.horizon)
            .block(first, 0, steps.rows(), steps.cols()) = steps;
      }
      first += length(fold);
    }
    release();
  }

  // The chosen candidates, fitted to all the rows. Their transform is yet to be placed.
  std::vector<Member> members(const Indices& chosen) {
    if (refits() || !is_prepared_) prepare(history_.rows);
    learn(history_.rows);
    std::vector<Member> result;
    for (const Index at : chosen) {
      finish(at, result.emplace_back(
                     Member{0, recipe_.preparation.differences, adjusted_->values.tail(memory_)}));
    }
    release();
    return result;
  }

  const Transform& transform() const { return adjusted_->transform; }
  const Recipe& recipe() const { return recipe_; }

 protected:
  // Transforms the whole series as a fit to its first rows would.
  virtual void prepare(Index fitted_rows) {
    is_prepared_ = true;
    adjusted_ = &history_.adjusted(recipe_.preparation, fitted_rows);
    steps_ = Array::NullaryExpr(history_.rows - memory_, [&](Index step) {
      const double* value = &adjusted_->values[memory_ + step];
      return *value + differences_.earlier(value);
    });
  }
  virtual void learn(Index fitted_rows) = 0;
  virtual void steps_after(Index candidate, const Indices& origins, Table& steps) = 0;
  virtual void finish(Index candidate, Member& member) = 0;
  virtual void release() {}

  // Whether the steps, or what is assumed of them, depend on the rows that are fitted.
  bool refits() const {
    return history_.depends_on_rows(recipe_.preparation) || recipe_.is_pooled() ||
           (recipe_.wiring && !recipe_.smoothers.empty());
  }

  // As it stands before the first step.
  Smoother fitted_smoother(const Table& variants, Index fitted_rows) const {
    const Array time = Array::LinSpaced(fitted_rows, 0, fitted_rows - 1) - (fitted_rows - 1) / 2.0;
    const auto seen = steps_.head(fitted_rows - memory_);
    double slope = 0;
    if (fitted_rows > 4 && variants(0, 3) == 1) {
      slope = seen.mean();  // to follow a trend in full is to take the series for a random walk
    } else if (fitted_rows > 4) {
      slope = memory_ * (time * adjusted_->values.head(fitted_rows)).sum() / time.square().sum();
    }
    return best_smoother(variants, seen, slope, memory_ == 1);
  }

  Index first_origin() const {
    return history_.origins.empty() ? history_.rows : history_.origins[0];
  }

  const History& history_;
  const Recipe& recipe_;
  const Differences differences_;
  const Index memory_;
  const Adjusted* adjusted_ = nullptr;
  bool is_prepared_ = false;
  Array steps_;
};

class SmootherCandidates : public Candidates {
 public:
  using Candidates::Candidates;

  bool is_possible() const override { return memory_ == 1 || first_origin() > memory_; }

 private:
  void learn(Index fitted_rows) override {
    smoothers_.clear();
    for (const Table& variants : recipe_.smoothers)
      smoothers_.push_back(fitted_smoother(variants, fitted_rows));
  }

  void steps_after(Index candidate, const Indices& origins, Table& steps) override {
    Smoother smoother = smoothers_[candidate];
    steps = 0;
    for (Index at = 0, step = 0; at < length(origins); ++at) {
      for (; step < origins[at] - memory_; ++step) smoother.observe(steps_[step]);
      errors_to_steps(smoother, steps.row(at));
    }
  }

  void finish(Index candidate, Member& member) override {
    member.smoother = smoothers_[candidate];
    for (const double step : steps_) member.smoother->observe(step);
  }

  std::vector<Smoother> smoothers_;
};

}  // namespace echocast::ensemble

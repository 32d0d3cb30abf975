// A readout that learns row by row, and forgets.
#pragma once

#include "estimation/recursive.hpp"
#include "threads/interrupt.hpp"

namespace echocast {

// Rows that a readout cannot explain would throw its weights far in the directions that rows hardly
// excite. So a ridge penalty pulls them towards `anchor`, and it follows the loss: it is kept above
// `least_penalty`, and above `caution` times the mean square of the errors.
struct Learner {
  PackedFactor factor;
  const double* floors;
  View<const double, 2> anchor;
  View<double, 2> guide;  // the weights at the start of the round
  double least_penalty, caution;
  double &loss, &count, &penalty;  // sums over the rows, which forgetting shrinks

  // Takes in rows [features, targets], and returns the weights. The penalty is made up after each
  // `round` rows, counted from `rows_before` rows earlier.
  Weights learn(View<const double, 2> rows, const double* forgetting, Index round,
                Index rows_before, Interrupt& interrupt) {
    Buffer<double> group(8 * factor.width);
    Weights weights(guide.shape[0], guide.shape[1]);
    bool is_solved = false;
    for (Index first = 0, end; first < rows.shape[0] && !interrupt.requested(); first = end) {
      end = std::min(rows.shape[0], first + round - (rows_before + first) % round);
      add_rows(rows, forgetting, first, end, group.data());
      is_solved = (rows_before + end) % round == 0;
      if (!is_solved) break;
      if (penalty < wanted() / 3) penalty += add_penalty(factor, 3 * wanted(), group.data());
      solve_packed(factor, weights);
      for (Index row = 0; row < weights.rows(); ++row) {
        for (Index at = 0; at < weights.cols(); ++at) guide(row, at) = weights(row, at);
      }
    }
    if (is_solved) return weights;
    if (penalty >= wanted() / 100) {
      solve_packed(factor, weights);
      return weights;
    }
    // A wild row cannot wait for the round's end. On a copy, cuts between calls change nothing.
    Buffer<double> values(factor.values,
                          factor.values + factor.size(factor.features, factor.width));
    Buffer<double> pivots(factor.pivots, factor.pivots + factor.features);
    const PackedFactor copy{values.data(), pivots.data(), factor.features, factor.width};
    add_penalty(copy, 3 * wanted(), group.data());
    solve_packed(copy, weights);
    return weights;
  }

 private:
  double wanted() const { return std::max(least_penalty, count > 0 ? caution * loss / count : 0); }

  template <int size = 8>
  void add_rows(View<const double, 2> rows, const double* forgetting, Index first, Index end,
                double* group) {
    for (; first + size <= end; first += size) {
      double weights[size];
      for (int k = 0; k < size; ++k) {
        std::copy_n(&rows(first + k, 0), rows.shape[1], group + k * factor.width);
        weights[k] = 1;
      }
      rotate_in<size>(factor, 0, group, weights, forgetting + first, floors);
      for (int k = 0; k < size; ++k) {
        double squares = 0;
        for (Index at = factor.features; at < rows.shape[1]; ++at) {
          squares += group[k * factor.width + at] * group[k * factor.width + at];
        }
        const double share = forgetting[first + k];
        loss = share * loss + (share < 1 ? weights[k] * squares : 0);  // else it stays exact
        count = share * count + guide.shape[1];
        penalty *= share;
      }
    }
    if constexpr (size > 1) add_rows<1>(rows, forgetting, first, end, group);
  }

  double add_penalty(const PackedFactor& to, double amount, double* group) const {
    const double whole[8] = {1, 1, 1, 1, 1, 1, 1, 1};
    for (Index top = 0; top < to.features; top += 8) {
      double weights[8] = {};
      std::fill_n(group, 8 * to.width, 0.0);
      for (Index k = 0; k < std::min<Index>(8, to.features - top); ++k) {
        weights[k] = amount;
        group[k * to.width + top + k] = 1;
        for (Index at = 0; at < anchor.shape[1]; ++at) {
          group[k * to.width + to.features + at] = anchor(top + k, at);
        }
      }
      rotate_in<8>(to, top, group, weights, whole, floors);
    }
    return amount;
  }
};

}  // namespace echocast

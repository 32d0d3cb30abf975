// Recursive least squares by Gentleman's Givens rotations, which need no square roots.
//
// The triangular factor of [X, Y] is sqrt(pivots) U, with ones on the diagonal of U. Each row is
// rotated in by the same operations in the same order, however the rows are grouped.
#pragma once

#include "simd/view.hpp"

namespace echocast {

using Weights = Eigen::MatrixXd;  // (features, targets)

// Row j of U is stored from column j / 8 * 8 on, so that it is made of whole packets.
struct PackedFactor {
  static constexpr Index align = 8;
  double *values, *pivots;
  Index features, width;  // the width counts the targets, and is a multiple of `align`

  static Index size(Index features, Index width) {
    const Index bands = features / align;
    return features * width - align * (align * bands * (bands - 1) / 2 + features % align * bands);
  }
  // Indexed by column.
  double* row(Index j) const { return values + size(j, width) - j / align * align; }
};

// Rotates `count` rows, each of the factor's width, into its rows from `top` on, `height` of them.
// The rotations come from a band of columns. Past it they are applied in registers.
template <int count>
void rotate_band(const PackedFactor& factor, Index top, Index height, double* rows, double* weights,
                 const double* forgetting, const double* floors) {
  using Eigen::internal::pnmadd;
  using Eigen::internal::pstoreu;
  constexpr int lanes = packet_size<double>, band = PackedFactor::align;
  const Index width = factor.width;
  double leads[band][count], keeps[band][count], takes[band][count];
  double* upper[band];
  for (Index j = 0; j < height; ++j) upper[j] = factor.row(top + j);
  const auto rotate = [&](Index j, int k, auto& above, auto& below) ECHOCAST_INLINE_LAMBDA {
    const auto before = above;
    above = pmadd(splat(keeps[j][k]), before, pmul(splat(takes[j][k]), below));
    below = pnmadd(splat(leads[j][k]), before, below);
  };
  // Along antidiagonals, whose divisions do not wait for each other.
  for (Index sum = 0; sum < height + count - 1; ++sum) {
    for (int k = std::max<int>(sum - height + 1, 0); k <= std::min<Index>(sum, count - 1); ++k) {
      const Index j = sum - k;
      double* const row = rows + k * width + top;
      double& pivot = factor.pivots[top + j];
      // The floor leaves the weights as they are, and keeps their gain bounded.
      const double old = std::max(forgetting[k] * pivot, floors[top + j]);
      const double lead = leads[j][k] = row[j], weighted = weights[k] * lead;
      pivot = old + weighted * lead;
      const double inverse = 1 / pivot;
      keeps[j][k] = old * inverse;
      takes[j][k] = weighted * inverse;
      weights[k] *= keeps[j][k];
      for (int at = 0; at < band; at += lanes) {
        auto above = ploadu<Packet<double>>(upper[j] + top + at);
        auto below = pload<Packet<double>>(row + at);
        rotate(j, k, above, below);
        pstoreu(upper[j] + top + at, above);
        pstore(row + at, below);
      }
    }
  }
  for (Index at = top + band; at < width; at += lanes) {
    Packet<double> below[count];
    for (int k = 0; k < count; ++k) below[k] = pload<Packet<double>>(rows + k * width + at);
    for (Index j = 0; j < height; ++j) {
      auto above = ploadu<Packet<double>>(upper[j] + at);
      ECHOCAST_UNROLL
      for (int k = 0; k < count; ++k) rotate(j, k, above, below[k]);
      pstoreu(upper[j] + at, above);
    }
    for (int k = 0; k < count; ++k) pstore(rows + k * width + at, below[k]);
  }
}

// Adds `count` weighted rows, which are 0 before the band at `first`. Before each, its `forgetting`
// shrinks the pivots, down to `floors`. A row's weight times the squares of what is left in its
// targets is then what it has added to the loss.
template <int count>
void rotate_in(const PackedFactor& factor, Index first, double* rows, double* weights,
               const double* forgetting, const double* floors) {
  for (Index top = first; top < factor.features; top += PackedFactor::align) {
    rotate_band<count>(factor, top, std::min(PackedFactor::align, factor.features - top), rows,
                       weights, forgetting, floors);
  }
}

// Fills `weights` with the solution of U w = the targets' columns of U, band by band from the last.
inline void solve_packed(const PackedFactor& factor, Weights& weights) {
  constexpr int lanes = packet_size<double>, band = PackedFactor::align;
  const Index features = factor.features, end = round_up(features, band);
  Buffer<double> solved(end * weights.cols());  // 0 past the features
  for (Index top = end - band; top >= 0; top -= band) {
    const Index height = std::min<Index>(band, features - top);
    const double* rows[band];
    for (int j = 0; j < band; ++j) rows[j] = factor.row(top + std::min<Index>(j, height - 1));
    for (Index target = 0; target < weights.cols(); ++target) {
      double* const known = &solved[target * end];
      Packet<double> sums[band];
      for (int j = 0; j < band; ++j) sums[j] = splat(0.0);
      for (Index at = top + band; at < end; at += lanes) {
        const auto values = pload<Packet<double>>(known + at);
        ECHOCAST_UNROLL
        for (int j = 0; j < band; ++j) {
          sums[j] = pmadd(ploadu<Packet<double>>(rows[j] + at), values, sums[j]);
        }
      }
      double rest[band];
      for (int j = 0; j < band; ++j) {
        rest[j] = rows[j][features + target] - Eigen::internal::predux(sums[j]);
      }
      for (Index j = height - 1; j >= 0; --j) {
        weights(top + j, target) = known[top + j] = rest[j];
        for (Index above = 0; above < j; ++above) rest[above] -= rows[above][top + j] * rest[j];
      }
    }
  }
}

}  // namespace echocast

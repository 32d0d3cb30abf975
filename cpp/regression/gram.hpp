// The normal equations. Only upper triangles are read and written.
#pragma once

#include <Eigen/Cholesky>
#include <stdexcept>

#include "regression/matrices.hpp"
#include "threads/parallel_for.hpp"

namespace echocast {

// gram += sign * rows^T rows
inline void add_to_gram(MatrixRef gram, MatrixRef rows, double sign, int threads,
                        Interrupt& interrupt) {
  // Bounds a job's length, and so the wait for an interrupt.
  constexpr Index longest = 8 * band_width;
  const Index size = gram.cols(), pieces = divide_up(size, longest);
  parallel_for(divide_up(size, band_width) * pieces, threads, interrupt, [&](Index job) {
    const Index top = job / pieces * band_width, height = std::min(band_width, size - top);
    const auto band = rows.middleCols(top, height).transpose();
    if (job % pieces == 0) {
      gram.block(top, top, height, height).selfadjointView<Eigen::Upper>().rankUpdate(band, sign);
    }
    const Index left = top + height + job % pieces * longest;
    if (left >= size) return;
    const Index width = std::min(longest, size - left);
    gram.block(top, left, height, width).noalias() += sign * band * rows.middleCols(left, width);
  });
}

// Turns the first `features` rows of [X^T X, X^T Y] into [R, R^-T X^T Y], where R^T R = X^T X:
// what a QR factorisation of [X, Y] gives.
inline void factor_gram(MatrixRef gram, Index features, int threads, Interrupt& interrupt) {
  constexpr Index panel = 128;
  for (Index top = 0; top < features && !interrupt.requested(); top += panel) {
    const Index height = std::min(panel, features - top), rest = gram.cols() - top - height;
    MatrixRef corner = gram.block(top, top, height, height);
    const Eigen::LLT<MatrixRef, Eigen::Upper> factor(corner);
    if (factor.info() != Eigen::Success) throw std::domain_error("not positive definite");
    auto right = gram.block(top, top + height, height, rest);
    factor.matrixL().solveInPlace(right);
    add_to_gram(gram.bottomRightCorner(rest, rest), right, -1, threads, interrupt);
  }
}

}  // namespace echocast

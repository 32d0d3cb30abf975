// The triangular factor of a QR factorisation, updated as rows arrive.
#pragma once

#include <Eigen/Householder>

#include "regression/matrices.hpp"
#include "threads/parallel_for.hpp"

namespace echocast {

// Householder reflections that zero `below` against the upper triangle `corner`. Their product is
// I - [I; vectors] mixing [I; vectors]^T.
struct Reflections {
  Eigen::MatrixXd vectors, mixing;

  // Wide ones are made from two halves, so that most of the work is matrix products.
  Reflections(MatrixRef corner, MatrixRef below) {
    const Index count = corner.cols(), half = round_up(count / 2, 8), rest = count - half;
    if (count <= 16) {
      make_one_by_one(corner, below);
      return;
    }
    const Reflections left(corner.topLeftCorner(half, half), below.leftCols(half));
    left.apply(corner.topRightCorner(half, rest), below.rightCols(rest));
    const Reflections right(corner.bottomRightCorner(rest, rest), below.rightCols(rest));
    vectors.resize(below.rows(), count);
    vectors << left.vectors, right.vectors;
    const Eigen::MatrixXd overlap = left.vectors.transpose() * right.vectors;
    mixing.resize(count, count);
    mixing << left.mixing, -left.mixing * overlap * right.mixing, Eigen::MatrixXd::Zero(rest, half),
        right.mixing;
  }

  void apply(MatrixRef top, MatrixRef below) const {
    RowMatrix overlap = top;
    overlap.noalias() += vectors.transpose() * below;
    const RowMatrix change = mixing.transpose() * overlap;
    top -= change;
    below.noalias() -= vectors * change;
  }

 private:
  void make_one_by_one(MatrixRef corner, MatrixRef below) {
    const Index count = corner.cols(), rows = below.rows();
    // Reflection j touches no row of the corner but row j, which takes its turn in row 0.
    Eigen::MatrixXd panel(rows + 1, count);
    panel.bottomRows(rows) = below;
    mixing.setZero(count, count);
    Eigen::VectorXd scratch(count);
    for (Index j = 0; j < count; ++j) {
      const Index later = count - j - 1;
      panel.row(0) = corner.row(j);
      double tau;
      panel.col(j).makeHouseholderInPlace(tau, corner(j, j));
      const auto vector = panel.col(j).tail(rows);
      panel.rightCols(later).applyHouseholderOnTheLeft(vector, tau, scratch.data());
      corner.row(j).tail(later) = panel.row(0).tail(later);
      scratch.head(j).noalias() = panel.bottomLeftCorner(rows, j).transpose() * vector;
      mixing.col(j).head(j).noalias() = -tau * mixing.topLeftCorner(j, j) * scratch.head(j);
      mixing(j, j) = tau;
    }
    vectors = panel.bottomRows(rows);
  }
};

// Replaces the upper `triangle` by that of the QR factorisation of [triangle; rows], and destroys
// `rows`. If these are upper triangular too, `triangular` skips their zeros.
inline void add_to_triangle(MatrixRef triangle, MatrixRef rows, bool triangular, int threads,
                            Interrupt& interrupt) {
  // Keeps the reflections in the level 2 cache.
  constexpr Index most_rows = 512;
  const Index size = triangle.cols(), panel = size < 160    ? 8
                                              : size < 320  ? 16
                                              : size < 1200 ? 32
                                                            : 64;
  for (Index first = 0; first < rows.rows(); first += most_rows) {
    for (Index top = triangular ? first : 0; top < size && !interrupt.requested(); top += panel) {
      const Index height = std::min(panel, size - top), next = top + height;
      const Index end = std::min({rows.rows(), first + most_rows, triangular ? next : rows.rows()});
      auto below = rows.middleRows(first, end - first);
      const Reflections reflections(triangle.block(top, top, height, height),
                                    below.middleCols(top, height));
      parallel_for(divide_up(size - next, band_width), threads, interrupt, [&](Index band) {
        const Index left = next + band * band_width, width = std::min(band_width, size - left);
        reflections.apply(triangle.block(top, left, height, width), below.middleCols(left, width));
      });
    }
  }
}

// With the first `features` rows of `triangle` as [R, Z], replaces Z by the weights R^-1 Z.
inline void back_substitute(MatrixRef triangle, Index features, int threads, Interrupt& interrupt) {
  constexpr Index width = 16;
  const auto factor = triangle.topLeftCorner(features, features).triangularView<Eigen::Upper>();
  parallel_for(divide_up(triangle.cols() - features, width), threads, interrupt, [&](Index band) {
    const Index left = features + band * width;
    factor.solveInPlace(triangle.block(0, left, features, std::min(width, triangle.cols() - left)));
  });
}

}  // namespace echocast

// Products H_k ... H_1 of reflections H = I - 2 v v^T, each v uniform on the sphere.
#pragma once

#include "kernels/random.hpp"
#include "simd/packet.hpp"
#include "threads/parallel_for.hpp"

namespace echocast {

// The product as I - left right^T, where the columns of `right` are the v.
struct ReflectionProduct {
  Eigen::MatrixXd left, right;

  ReflectionProduct(Index n, Index count, Random& random) : right(n, count) {
    for (auto v : right.colwise()) {
      for (double& entry : v) entry = random.normal();
      v.normalize();
    }
    // left = V L, where L is lower triangular and L^-1 is I / 2 plus the strict lower part of V^T
    // V.
    Eigen::MatrixXd inverse = right.transpose() * right;
    inverse.diagonal().setConstant(0.5);
    left = right;
    inverse.triangularView<Eigen::Lower>().solveInPlace<Eigen::OnTheRight>(left);
  }
};

// The product in full, 64 reflections at a time. `transposed` is its row-major storage.
inline void multiply_reflections(Eigen::Ref<Eigen::MatrixXd> transposed, Index count,
                                 Random& random, int threads, Interrupt& interrupt) {
  constexpr Index group = 64, band = 256;
  const Index n = transposed.rows();
  transposed.setIdentity();
  for (Index done = 0; done < count && !interrupt.requested(); done += group) {
    const ReflectionProduct product(n, std::min(group, count - done), random);
    parallel_for(divide_up(n, band), threads, interrupt, [&](Index job) {
      auto rows = transposed.middleRows(job * band, std::min(band, n - job * band));
      const Eigen::MatrixXd overlap = rows * product.right;
      rows.noalias() -= overlap * product.left.transpose();
    });
  }
}

}  // namespace echocast

// The closed loop with tangent vectors beside it, for its Lyapunov exponents (Benettin's method).
//
// A tangent runs through the same loop and step as the state does, on the network's linear part,
// with the slopes of the state's own step in place of tanh.
#pragma once

#include <Eigen/QR>

#include "kernels/jobs.hpp"
#include "threads/team.hpp"

namespace echocast {

struct SlopeKeepingUnits : TanhUnits {
  double* slopes;

  template <class Tile>
  EIGEN_ALWAYS_INLINE void activate(Tile tile, Packet<double>* values) const {
    TanhUnits::activate(tile, values);
    for (int p = 0; p < tile.count; ++p) {
      pstore(slopes + tile.slot(p), psub(splat(1.0), pmul(values[p], values[p])));
    }
  }
};

struct LinearUnits : TanhUnits {
  const double* slopes;

  template <class Tile>
  EIGEN_ALWAYS_INLINE void activate(Tile tile, Packet<double>* values) const {
    for (int p = 0; p < tile.count; ++p) values[p] = pmul(values[p], tile.load(slopes, p));
  }
};

// Runs one member of `run`. `tangents` is a run whose members are the starting vectors, and whose
// exog is 0. Returns the sum of the logarithm of each one's growth over the steps from `warmup` on.
inline Eigen::ArrayXd sum_growth(const Run<double>& run, Index member, Run<double> tangents,
                                 Index warmup, Interrupt& interrupt) {
  using Layout = UnitLanes<double>;
  using Vector = Eigen::Map<Eigen::VectorXd>;
  const Network<double>& network = *run.network;
  const Index count = tangents.members, units = network.units;
  const Network<double> linear = network.linear_part();
  tangents.network = &linear;

  Loop<Layout> loop(run, {member, 1});
  Window<Layout> window(run, {member, 1});
  std::vector<Loop<Layout>> loops;
  std::vector<Window<Layout>> windows;
  for (Index at = 0; at < count; ++at) {
    loops.emplace_back(tangents, MemberRange{at, 1}).use_readout(*run.readout, {member, 1});
    windows.emplace_back(tangents, MemberRange{at, 1});
  }

  const Index lagged = window.ring_size();
  Buffer<double> slopes(network.slots);
  Eigen::MatrixXd basis(units + lagged, count);
  Eigen::HouseholderQR<Eigen::MatrixXd> qr(basis.rows(), count);
  Eigen::ArrayXd growth = Eigen::ArrayXd::Zero(count);
  for (Index step = 0; step < run.steps && !loop.all_diverged() && !interrupt.requested(); ++step) {
    Soloist one_step{step + 1};
    loop.advance(ClosedLoop<double>{}, step, window, one_step,
                 SlopeKeepingUnits{{}, slopes.data()});
    for (Index at = 0; at < count; ++at) {
      loops[at].advance(Coast{}, step, windows[at], one_step, LinearUnits{{}, slopes.data()});
      basis.col(at) << Vector(loops[at].state(step + 1), units), Vector(windows[at].ring(), lagged);
    }
    // At every step: a reservoir can shrink some directions a thousandfold in one.
    qr.compute(basis);
    if (step >= warmup) growth += qr.matrixQR().diagonal().array().abs().log();
    basis.setIdentity();
    basis.applyOnTheLeft(qr.householderQ());
    for (Index at = 0; at < count; ++at) {
      Vector(loops[at].state(step + 1), units) = basis.col(at).head(units);
      Vector(windows[at].ring(), lagged) = basis.col(at).tail(lagged);
    }
  }
  return growth;
}

}  // namespace echocast

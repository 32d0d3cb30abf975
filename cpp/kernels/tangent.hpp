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

  SlopeKeepingUnits from_slot(Index slot) const { return {{}, slopes + slot}; }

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

  LinearUnits from_slot(Index slot) const { return {{}, slopes + slot}; }

  template <class Tile>
  EIGEN_ALWAYS_INLINE void activate(Tile tile, Packet<double>* values) const {
    for (int p = 0; p < tile.count; ++p) values[p] = pmul(values[p], tile.load(slopes, p));
  }
};

// Runs one member of `run`. `tangents` is a run whose members are the starting vectors, and whose
// exog is 0. Returns the sum of the logarithm of each one's growth over the steps from `warmup` on.
// Reservoirs that do not `remember` are no part of the loop's state.
inline Eigen::ArrayXd sum_growth(const Run<double>& run, Index member, Run<double> tangents,
                                 Index warmup, bool remember, Interrupt& interrupt) {
  using Layout = UnitLanes<double>;
  using Vector = Eigen::Map<Eigen::VectorXd>;
  const Network<double>& network = *run.network;
  const Index count = tangents.members, units = network.units;
  const Index patches = remember ? network.patches() : 0;
  const Network<double> linear = network.linear_part();
  tangents.network = &linear;

  Loop<Layout> loop(run, {member, 1}, false);
  Window<Layout> window(run, {member, 1});
  std::vector<Loop<Layout>> loops;
  std::vector<Window<Layout>> windows;
  for (Index at = 0; at < count; ++at) {
    loops.emplace_back(tangents, MemberRange{at, 1}, false).use_readout(*run.readout, {member, 1});
    for (Index patch = 0; patch < network.patches(); ++patch) {
      loops.back().bank(patch).follow(loop.bank(patch));
    }
    windows.emplace_back(tangents, MemberRange{at, 1});
  }

  const Index lagged = window.ring_size();
  Buffer<double> slopes(network.patches() * network.slots);
  Eigen::MatrixXd basis(patches * units + lagged, count);
  Eigen::HouseholderQR<Eigen::MatrixXd> qr(basis.rows(), count);
  Eigen::ArrayXd growth = Eigen::ArrayXd::Zero(count);
  for (Index step = 0; step < run.steps && !loop.all_diverged() && !interrupt.requested(); ++step) {
    Soloist one_step{step + 1};
    const auto state = [&](Index at, Index patch) {
      return Vector(loops[at].bank(patch).state(step + 1), units);
    };
    loop.advance(ClosedLoop<double>{}, step, window, one_step,
                 SlopeKeepingUnits{{}, slopes.data()});
    for (Index at = 0; at < count; ++at) {
      loops[at].advance(Coast{}, step, windows[at], one_step, LinearUnits{{}, slopes.data()});
      for (Index patch = 0; patch < patches; ++patch) {
        basis.col(at).segment(patch * units, units) = state(at, patch);
      }
      basis.col(at).tail(lagged) = Vector(windows[at].ring(), lagged);
    }
    // At every step: a reservoir can shrink some directions a thousandfold in one.
    qr.compute(basis);
    if (step >= warmup) growth += qr.matrixQR().diagonal().array().abs().log();
    basis.setIdentity();
    basis.applyOnTheLeft(qr.householderQ());
    for (Index at = 0; at < count; ++at) {
      for (Index patch = 0; patch < patches; ++patch) {
        state(at, patch) = basis.col(at).segment(patch * units, units);
      }
      Vector(windows[at].ring(), lagged) = basis.col(at).tail(lagged);
    }
  }
  return growth;
}

}  // namespace echocast

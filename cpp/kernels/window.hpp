// The latest rows of the series, normalised, from which each step's input is put together.
#pragma once

#include <cmath>

#include "kernels/layout.hpp"
#include "kernels/network.hpp"
#include "kernels/noise.hpp"
#include "kernels/run.hpp"

namespace echocast {

template <class Layout>
class Window {
  using Scalar = typename Layout::Scalar;
  static constexpr int lanes = Layout::members;

 public:
  Window(const Network<Scalar>& network, const Run<Scalar>& run, MemberRange members)
      : network_(&network),
        run_(&run),
        members_(members),
        taps_(network.inputs() - run.exog.shape[2]),
        rows_(taps_ ? network.longest_lag : 0),
        row_size_(network.outputs() * lanes),
        ring_size_(std::max<Index>(rows_, 1) * row_size_),
        inputs_size_(network.input_slots * lanes),
        cells_(inputs_size_ + ring_size_) {
    std::fill_n(&cells_[network.inputs() * lanes], lanes, network.constant);
    if (run.steps > 0) read_exog(0);
    if (rows_ && is_like_ring(run.first_window)) {
      std::copy_n(&run.first_window(members.first, 0, 0), ring_size_, ring());
      return;
    }
    for (Index row = 0; row < rows_; ++row, move_on()) {
      if (run.first_window) {
        for_each_cell([&](Index member, Index column, Scalar& cell) {
          cell = run.first_window(member, row, column);
        });
      } else {
        observe(std::max<Index>(run.start - rows_ + row, 0));
      }
    }
  }

  bool feeds_back() const { return taps_ > 0; }

  // The cells of [u; 1] for a step.
  EIGEN_ALWAYS_INLINE const Scalar* inputs(Index step) {
    // Cell by cell: a wider load would stall on the narrow stores that have just written the row.
    const Index *distances = network_->tap_distances.data(), taps = taps_, newest = newest_;
    Scalar *const cells = cells_.data(), *const rows = ring();
    for (Index tap = 0; tap < taps; ++tap) {
      const Index at = newest - distances[tap] * lanes;
      Layout::copy(rows + (at < 0 ? at + ring_size_ : at), cells + tap * lanes);
    }
    if (run_->exog.strides[1]) read_exog(step);
    return cells_.data();
  }

  Scalar* ring() { return cells_.data() + inputs_size_; }
  Index ring_size() const { return ring_size_; }
  // Where the row being predicted goes, in place of the oldest.
  Scalar* newest() { return ring() + newest_; }

  void observe(Index row) {
    for_each_cell([&](Index member, Index column, Scalar& cell) {
      const double value = run_->series(member, row, column);
      if (std::isnan(value)) return;
      cell = static_cast<Scalar>(network_->output_scaling[column].normalise(value));
    });
  }

  void add_noise(Index step) {
    auto noise = noise_of_step(0, 0);
    for_each_cell([&](Index member, Index column, Scalar& cell) {
      if (column == 0) noise = noise_of_step(run_->noise_keys(member), run_->noise_step + step);
      if (const double size = run_->noise(column))
        cell += static_cast<Scalar>(size * noise.normal());
    });
  }

  void move_on() {
    newest_ += row_size_;
    if (newest_ == ring_size_) newest_ = 0;
  }

  void keep_last_window() {
    if (rows_ && is_like_ring(run_->last_window)) {
      std::rotate_copy(ring(), newest(), ring() + ring_size_,
                       &run_->last_window(members_.first, 0, 0));
      return;
    }
    for (Index row = 0; run_->last_window && row < rows_; ++row, move_on()) {
      for_each_cell([&](Index member, Index column, Scalar& cell) {
        run_->last_window(member, row, column) = cell;
      });
    }
  }

  // Over the newest row.
  template <class Visit>
  EIGEN_ALWAYS_INLINE void for_each_cell(const Visit& visit) {
    for_each_cell(newest(), network_->outputs(), visit);
  }

 private:
  // Then it is copied whole, which with a long lag is most of a short call.
  template <class Value>
  bool is_like_ring(const View<Value, 3>& window) const {
    return lanes == 1 && window && window.strides[2] == 1 && window.strides[1] == row_size_;
  }

  template <class Visit>
  EIGEN_ALWAYS_INLINE void for_each_cell(Scalar* cells, Index columns, const Visit& visit) const {
    for (Index lane = 0; lane < (lanes == 1 ? 1 : members_.count); ++lane) {
      for (Index column = 0; column < columns; ++column) {
        visit(members_.first + lane, column, cells[column * lanes + lane]);
      }
    }
  }

  void read_exog(Index step) {
    const Scaling* scaling = network_->input_scaling.data() + taps_;
    for_each_cell(cells_.data() + taps_ * lanes, run_->exog.shape[2],
                  [&](Index member, Index column, Scalar& cell) {
                    const double value = run_->exog(member, step, column);
                    cell = static_cast<Scalar>(scaling[column].normalise(value));
                  });
  }

  const Network<Scalar>* network_;
  const Run<Scalar>* run_;
  MemberRange members_;
  Index taps_, rows_, row_size_, ring_size_, inputs_size_, newest_ = 0;
  Buffer<Scalar> cells_;  // the inputs, then the ring of rows
};

}  // namespace echocast

// The latest rows of the series, normalised, from which each step's input is put together.
#pragma once

#include <cmath>

#include "kernels/noise.hpp"
#include "kernels/run.hpp"

namespace echocast {

template <class Layout>
class Window {
  using Scalar = typename Layout::Scalar;
  static constexpr int lanes = Layout::members;

 public:
  Window(const Run<Scalar>& run, MemberRange members)
      : network_(run.network),
        run_(&run),
        members_(members),
        taps_(network_->inputs() - run.exog.shape[2]),
        rows_(taps_ ? network_->longest_lag : 0),
        row_size_(network_->outputs() * lanes),
        ring_size_(std::max<Index>(rows_, 1) * row_size_),
        inputs_size_(round_up(network_->inputs() + 1, packet_size<Scalar>) * lanes),
        cells_(inputs_size_ + ring_size_) {
    std::fill_n(&cells_[network_->inputs() * lanes], lanes, network_->constant);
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
        read_row(std::max<Index>(run.start - rows_ + row, 0));
      }
    }
  }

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

  Scalar* last_inputs() { return cells_.data(); }
  Scalar* ring() { return cells_.data() + inputs_size_; }
  Index ring_size() const { return ring_size_; }
  // Where the row being predicted goes, in place of the oldest.
  Scalar* newest() { return ring() + newest_; }

  // Takes in the row that the step leads to, if the series has it.
  void observe(Index step) {
    if (run_->start + step < run_->series.shape[1]) read_row(run_->start + step);
  }

  bool is_missing(Index member, Index step, Index column) const {
    return std::isnan(run_->series(member, run_->start + step, column));
  }

  void add_noise(Index step, const Noise& noise) {
    auto draws = noise.draws(members_.first, step);
    for_each_cell([&](Index member, Index column, Scalar& cell) {
      if (column == 0) draws = noise.draws(member, step);
      if (const double size = noise.sizes(column))
        cell += static_cast<Scalar>(size * draws.normal());
    });
  }

  // Appends the newest row, in the caller's units, if predictions are kept.
  EIGEN_ALWAYS_INLINE void keep_prediction(const View<Scalar, 3>& predictions) {
    if (!predictions) return;
    const Index row = rows_kept_++;
    for_each_cell([&](Index member, Index column, Scalar value) {
      predictions(member, row, column) =
          static_cast<Scalar>(network_->output_scaling[column].restore(value));
    });
  }
  Index rows_kept() const { return rows_kept_; }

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

  // NaN leaves its cell as it is.
  void read_row(Index row) {
    for_each_cell([&](Index member, Index column, Scalar& cell) {
      const double value = run_->series(member, row, column);
      if (std::isnan(value)) return;
      cell = static_cast<Scalar>(network_->output_scaling[column].normalise(value));
    });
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
  Index taps_, rows_, row_size_, ring_size_, inputs_size_, newest_ = 0, rows_kept_ = 0;
  Buffer<Scalar> cells_;  // the inputs, then the ring of rows
};

}  // namespace echocast

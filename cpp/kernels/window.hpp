// The latest rows of the series, normalised, from which each step's input is put together.
#pragma once

#include "kernels/layout.hpp"
#include "kernels/network.hpp"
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
        row_size_(network.outputs() * lanes),
        ring_size_(std::max<Index>(run.longest_lag(), 1) * row_size_),
        ring_(ring_size_),
        inputs_(network.input_slots * lanes) {
    std::fill_n(&inputs_[network.inputs() * lanes], lanes, Scalar(1));
    for (Index row = run.start - run.longest_lag(); row < run.start; ++row) {
      observe(std::max<Index>(row, 0));
      move_on();
    }
  }

  // The cells of [u; 1] for a step.
  EIGEN_ALWAYS_INLINE const Scalar* inputs(Index step) {
    Scalar* cell = inputs_.data();
    for (const Index lag : run_->lags) {
      Index at = newest_ - lag * row_size_;
      if (at < 0) at += ring_size_;
      cell = copy_row(&ring_[at], cell);
    }
    if (const Index columns = run_->exog.shape[2]) {
      const Scaling* scaling = &network_->input_scaling[network_->inputs() - columns];
      read_row(run_->exog, step, scaling, cell);
    }
    return inputs_.data();
  }

  // Where the row being predicted goes, in place of the oldest.
  Scalar* newest() { return ring_.data() + newest_; }

  void observe(Index row) {
    read_row(run_->series, row, network_->output_scaling.data(), newest());
  }

  void move_on() {
    newest_ += row_size_;
    if (newest_ == ring_size_) newest_ = 0;
  }

 private:
  // Cell by cell: a wider load would stall on the narrow stores that have just written the row.
  EIGEN_ALWAYS_INLINE Scalar* copy_row(const Scalar* from, Scalar* to) const {
    for (const Scalar* end = from + row_size_; from != end; from += lanes, to += lanes) {
      std::memcpy(to, from, lanes * sizeof(Scalar));
    }
    return to;
  }

  void read_row(View<const double, 3> table, Index row, const Scaling* scaling,
                Scalar* cells) const {
    for (Index column = 0; column < table.shape[2]; ++column) {
      for (Index lane = 0; lane < std::min<Index>(lanes, members_.count); ++lane) {
        const double value = table(members_.first + lane, row, column);
        cells[column * lanes + lane] = static_cast<Scalar>(scaling[column].normalise(value));
      }
    }
  }

  const Network<Scalar>* network_;
  const Run<Scalar>* run_;
  MemberRange members_;
  Index row_size_, ring_size_, newest_ = 0;
  Buffer<Scalar> ring_, inputs_;
};

}  // namespace echocast

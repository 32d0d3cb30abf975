// A run through a series with many columns. Its inputs are known ahead, so Win u and the readout
// take a block of steps at a time, with the steps in lanes: matrix products, and the same sums.
#pragma once

#include "kernels/jobs.hpp"
#include "threads/parallel_for.hpp"
#include "threads/team.hpp"

namespace echocast {

template <class Scalar>
class OpenBlocks {
  using One = UnitLanes<Scalar>;
  using Steps = MemberLanes<Scalar, 2>;
  static constexpr int lanes = Steps::members;

 public:
  static bool suit(const Run<Scalar>& run) {
    const Network<Scalar>& network = *run.network;
    return network.has_many_inputs && !network.maps_inputs && run.members < packet_size<Scalar> &&
           run.steps >= network.longest_lag + 4 * lanes;
  }

  OpenBlocks(const Run<Scalar>& run, Index member, int threads)
      : run_(run),
        network_(*run.network),
        member_(member),
        threads_(threads),
        // Enough work to repay starting threads, while a block stays in the cache.
        groups_(std::min(divide_up(run.steps, lanes),
                         threads * std::max<Index>(1, 150'000 / lanes / row_size()))),
        loop_(run, {member, 1}),
        window_(run, {member, 1}),
        inputs_(groups_ * network_.feature_slots * lanes),
        rows_(groups_ * lanes * row_size()) {}

  template <class Job>
  void run(const Job& job, Interrupt& interrupt) {
    // The first steps read rows from before the series.
    Soloist alone{network_.longest_lag};
    Index first = alone.end ? loop_.advance(job, 0, window_, alone) : 0;
    for (int at = 0; at < threads_; ++at) {
      banks_.emplace_back(run_, Lanes{member_, 0, 0, false});
      if constexpr (Job::predicts) banks_.back().use_readout(*run_.readout, {member_, 1});
    }
    for (Index count; first < run_.steps && !loop_.all_diverged(); first += count) {
      count = std::min(groups_ * lanes, run_.steps - first);
      take_block(job, first, count, interrupt);
      if (interrupt.requested()) return;
    }
    loop_.keep_last_state(first);
    if (!run_.last_window) return;
    Run<Scalar> rest = run_;
    rest.start += std::exchange(rest.steps, 0);
    rest.first_window = {};
    Window<One>(rest, {member_, 1}).keep_last_window();
  }

 private:
  // A step's row holds Win u, then the state, and then the prediction.
  Index row_size() const {
    return round_up(std::max(network_.slots, network_.outputs()) + 1, lanes);
  }
  Scalar* row(Index step) { return rows_.data() + step * row_size(); }
  Scalar* inputs(Index step) { return inputs_.data() + step * network_.feature_slots; }

  template <class Job>
  void take_block(const Job& job, Index first, Index count, Interrupt& interrupt) {
    for_each_group(count, interrupt, [&](Bank<Steps>& bank, Index at, Index steps) {
      read_inputs(first + at, steps, inputs(at));
      if constexpr (!Job::predicts) keep_inputs(job.features.inputs, first + at, steps, inputs(at));
      network_.input_weights.template product<Steps>({0, network_.slots}, inputs(at),
                                                     bank.state(0));
      from_lanes(bank.state(0), network_.slots, at);
    });
    Bank<One>& bank = loop_.bank(0);
    for (Index at = 0; at < count; ++at) {
      bank.step_with_drive(first + at, row(at));
      if constexpr (Job::predicts) {
        std::copy_n(bank.state(first + at + 1), network_.slots, row(at));
      } else if (job.features.states) {
        bank.keep_state_features(first + at, {0, network_.units}, job.features.states);
      }
    }
    if constexpr (Job::predicts) predict(job, first, count, interrupt);
  }

  void predict(const OpenLoop<Scalar>& job, Index first, Index count, Interrupt& interrupt) {
    for_each_group(count, interrupt, [&](Bank<Steps>& bank, Index at, Index) {
      Cells(bank.state(1), lanes, network_.slots) = rows_from(at, network_.slots).transpose();
      Buffer<Scalar> predictions(network_.outputs() * lanes);
      bank.predict(0, inputs(at), predictions.data());
      from_lanes(predictions.data(), network_.outputs(), at);
    });
    for (Index at = 0; at < count; ++at) {
      std::copy_n(row(at), network_.outputs(), window_.newest());
      job.keep(first + at, loop_, window_);
    }
  }

  // Calls work(bank, first step, steps) for each vector of a block's steps.
  template <class Work>
  void for_each_group(Index count, Interrupt& interrupt, const Work& work) {
    std::atomic<Index> next{0};
    parallel_for(threads_, threads_, interrupt, [&](Index thread) {
      for (Index at; (at = lanes * next++) < count;) {
        work(banks_[thread], at, std::min<Index>(lanes, count - at));
      }
    });
  }

  void read_inputs(Index first, Index steps, Scalar* cells) const {
    const Index taps = network_.inputs() - run_.exog.shape[2];
    for (Index input = 0; input < network_.inputs(); ++input, cells += lanes) {
      const bool is_tap = input < taps;
      const Tap tap = is_tap ? network_.tap_list[input] : Tap{0, input - taps};
      const auto& table = is_tap ? run_.series : run_.exog;
      const Scaling scaling =
          is_tap ? network_.output_scaling[tap.column] : network_.input_scaling[input];
      const double* values = &table(member_, first + is_tap * run_.start - tap.lag, tap.column);
      for (Index lane = 0; lane < steps; ++lane) {
        cells[lane] = static_cast<Scalar>(scaling.normalise(values[lane * table.strides[1]]));
      }
    }
    std::fill_n(cells, lanes, network_.constant);
  }

  void keep_inputs(View<Scalar, 3> kept, Index first, Index steps, const Scalar* cells) const {
    for (Index lane = 0; kept && lane < steps; ++lane) {
      for (Index at = 0; at < kept.shape[2]; ++at) {
        kept(member_, first + lane, at) = cells[at * lanes + lane];
      }
    }
  }

  using Cells = Eigen::Map<Eigen::Matrix<Scalar, lanes, Eigen::Dynamic>>;
  using Rows = Eigen::Map<Eigen::Matrix<Scalar, Eigen::Dynamic, lanes>, 0, Eigen::OuterStride<>>;

  Rows rows_from(Index step, Index size) {
    return Rows(row(step), size, lanes, Eigen::OuterStride<>(row_size()));
  }
  void from_lanes(Scalar* cells, Index size, Index step) {
    rows_from(step, size) = Cells(cells, lanes, size).transpose();
  }

  const Run<Scalar>& run_;
  const Network<Scalar>& network_;
  const Index member_;
  const int threads_;
  const Index groups_;
  Loop<One> loop_;
  Window<One> window_;
  std::vector<Bank<Steps>> banks_;  // one for each thread
  Buffer<Scalar> inputs_, rows_;
};

}  // namespace echocast

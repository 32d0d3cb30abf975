// The open and the closed loop, for one member or one packet of members.
#pragma once

#include <cmath>

#include "kernels/step.hpp"
#include "kernels/window.hpp"

namespace echocast {

template <class Layout>
class Loop {
  using Scalar = typename Layout::Scalar;
  static constexpr int lanes = Layout::members;
  static constexpr Index sums_per_output = PartialSums<Layout>::SizeAtCompileTime;
  static constexpr Index cache_line = 128 / sizeof(Scalar);
  static constexpr Index margin = round_up(tile_slots<Scalar> * lanes, cache_line);

 public:
  Loop(const Network<Scalar>& network, const Run<Scalar>& run, MemberRange members)
      : network_(network),
        run_(run),
        members_(members),
        slot_of_(network.recurrence->order().slot_of.data()),
        chunks_(static_cast<Index>(network.chunks.size())),
        chunk_size_(round_up(network.outputs() * sums_per_output, cache_line)),
        state_size_(round_up(network.slots * lanes, cache_line) + margin),
        half_size_(margin + state_size_ + chunks_ * chunk_size_),
        scratch_size_(round_up(network.recurrence->scratch_size() * lanes, cache_line)),
        memory_(2 * half_size_ + chunks_ * scratch_size_) {
    Scalar* cells = state(0);
    for_each_cell({0, network.units}, [&](Index member, Index unit, Index cell) {
      cells[cell] = run.first_state(member, unit);
    });
  }

  // Takes the steps from `step` on until the worker's team stops, and returns the next one.
  // Every worker of the team (threads/team.hpp) calls this with its own copy of the window.
  template <class Worker>
  Index advance(Index step, Window<Layout>& window, Worker& worker) {
    const auto [first_chunk, end_chunk] = worker.share(chunks_);
    const auto [first_unit, end_unit] = worker.share(network_.units);
    const SlotRange own_slots{network_.chunks[first_chunk].begin,
                              network_.chunks[end_chunk - 1].end};
    const bool fetching = end_chunk - first_chunk < chunks_ && network_.recurrence->reads_widely();
    Scalar* scratch = memory_.data() + 2 * half_size_ + first_chunk * scratch_size_;
    for (bool more = true; more; ++step) {
      const bool closed = run_.start + step >= run_.series.shape[1];
      const bool predicting = run_.predictions || (closed && !run_.lags.empty());
      const Scalar* inputs = window.inputs(step);
      network_.recurrence->template project<Layout>(state(step), scratch);
      for (Index chunk = first_chunk; chunk < end_chunk; ++chunk) {
        Scalar* partial = predicting ? partial_sums(step) + chunk * chunk_size_ : nullptr;
        if (partial) clear(partial);
        if (partial && chunk == chunks_ - 1) {
          network_.input_readout.template add_transposed_product<Layout>(network_.input_slots,
                                                                         inputs, partial);
        }
        leaky_step<Layout>(network_, network_.chunks[chunk], inputs, state(step), scratch,
                           state(step + 1), partial);
      }
      more = worker.finish(step);
      if (fetching) fetch_others_part(state(step + 1), own_slots);
      if (predicting) add_up(partial_sums(step), window.newest());
      if (worker.leads()) keep_row(step, inputs, window.newest());
      if (run_.states) keep_state(step, {first_unit, end_unit});
      if (!closed) window.observe(run_.start + step);
      window.move_on();
    }
    return step;
  }

  bool all_diverged() const { return diverged_ == members_.count; }

  void keep_last_state(Index steps_taken) {
    if (!run_.last_state) return;
    const Scalar* cells = state(steps_taken);
    for_each_cell({0, network_.units}, [&](Index member, Index unit, Index cell) {
      run_.last_state(member, unit) = cells[cell];
    });
  }

 private:
  // Steps alternate between two halves, so that workers need to meet only once a step.
  Scalar* state(Index step) { return memory_.data() + margin + (step & 1) * half_size_; }
  Scalar* partial_sums(Index step) { return state(step) + state_size_; }

  Index used_lanes() const { return lanes == 1 ? 1 : members_.count; }

  template <class Visit>
  EIGEN_ALWAYS_INLINE void for_each_cell(SlotRange units, const Visit& visit) const {
    for (Index lane = 0; lane < used_lanes(); ++lane) {
      for (Index unit = units.begin; unit < units.end; ++unit) {
        visit(members_.first + lane, unit, Index(slot_of_[unit]) * lanes + lane);
      }
    }
  }

  // Fetching the other workers' results in order beats waiting for them one miss at a time.
  void fetch_others_part(const Scalar* cells, SlotRange own) const {
    for (const SlotRange part : {SlotRange{0, own.begin}, SlotRange{own.end, network_.slots}}) {
      for (Index at = part.begin * lanes; at < part.end * lanes; at += 64 / sizeof(Scalar)) {
        Eigen::internal::prefetch(cells + at);
      }
    }
  }

  EIGEN_ALWAYS_INLINE void clear(Scalar* partial) const {
    const Index size = network_.outputs() * sums_per_output;
    for (Index at = 0; at < size; at += packet_size<Scalar>) pstore(partial + at, splat(Scalar(0)));
  }

  EIGEN_ALWAYS_INLINE void add_up(const Scalar* partial, Scalar* prediction) const {
    using Sums = Eigen::Map<const PartialSums<Layout>>;
    for (Index output = 0; output < network_.outputs(); ++output, partial += sums_per_output) {
      PartialSums<Layout> sums = Sums(partial);
      for (Index chunk = 1; chunk < chunks_; ++chunk) sums += Sums(partial + chunk * chunk_size_);
      total<Layout>(sums, prediction + output * lanes);
    }
  }

  EIGEN_ALWAYS_INLINE void keep_row(Index step, const Scalar* inputs, const Scalar* prediction) {
    for (Index lane = 0; lane < used_lanes(); ++lane) {
      const Index member = members_.first + lane;
      for (Index input = 0; input < run_.inputs.shape[2]; ++input) {
        run_.inputs(member, step, input) = inputs[input * lanes + lane];
      }
      for (Index output = 0; output < run_.predictions.shape[2]; ++output) {
        const Scalar value = prediction[output * lanes + lane];
        run_.predictions(member, step, output) =
            static_cast<Scalar>(network_.output_scaling[output].restore(value));
        // Written so that NaN fails it too.
        if (!(std::abs(value) <= run_.limit) && run_.diverged_at[member] < 0) {
          run_.diverged_at[member] = step;
          ++diverged_;
        }
      }
    }
  }

  void keep_state(Index step, SlotRange units) {
    const Scalar* cells = state(step + 1);
    const View<Scalar, 3> states = run_.states;
    if (lanes == 1 && states.strides[2] == 1) {
      Scalar* row = &states(members_.first, step, 0);
      for (; units.begin + packet_size<Scalar> <= units.end; units.begin += packet_size<Scalar>) {
        Eigen::internal::pstoreu(row + units.begin, Layout::picked(cells, slot_of_ + units.begin));
      }
    }
    for_each_cell(units, [&](Index member, Index unit, Index cell) {
      states(member, step, unit) = cells[cell];
    });
  }

  const Network<Scalar>& network_;
  const Run<Scalar>& run_;
  const MemberRange members_;
  const std::int32_t* const slot_of_;
  const Index chunks_, chunk_size_, state_size_, half_size_, scratch_size_;
  Buffer<Scalar> memory_;
  Index diverged_ = 0;
};

}  // namespace echocast

// The one loop around the step, for one member or one vector of members. jobs.hpp has its uses.
#pragma once

#include <cmath>

#include "kernels/step.hpp"
#include "kernels/window.hpp"

namespace echocast {

struct EveryCell {
  bool operator()(Index, Index) const { return true; }
};

template <class Layout>
class Loop {
  using Scalar = typename Layout::Scalar;
  static constexpr int lanes = Layout::members;
  static constexpr Index sums_per_output = PartialSums<Layout>::SizeAtCompileTime;
  static constexpr Index cache_line = 128 / sizeof(Scalar);
  static constexpr Index margin = round_up(tile_slots<Scalar> * lanes, cache_line);

 public:
  Loop(const Run<Scalar>& run, MemberRange members)
      : network_(*run.network),
        run_(run),
        members_(members),
        slot_of_(network_.recurrence->order().slot_of.data()),
        chunks_(static_cast<Index>(network_.chunks.size())),
        chunk_size_(round_up(network_.outputs() * sums_per_output, cache_line)),
        state_size_(round_up(network_.slots * lanes, cache_line) + margin),
        half_size_(margin + state_size_ + chunks_ * chunk_size_),
        scratch_size_(round_up(network_.recurrence->scratch_size() * lanes, cache_line)),
        memory_(2 * half_size_ + chunks_ * scratch_size_) {
    Scalar* cells = state(0);
    for_each_cell({0, network_.units}, [&](Index member, Index unit, Index cell) {
      cells[cell] = run.first_state(member, unit);
    });
    if (run.readout) use_readout(*run.readout, members);
  }

  void use_readout(const Readout<Scalar>& readout, MemberRange members) {
    readout_ = &readout;
    state_readout_ = {readout.of_state, members};
    input_readout_ = {readout.of_inputs, members};
  }

  // Takes the steps from `step` on until the worker's team stops, and returns the next one.
  // Every worker of the team (threads/team.hpp) calls this with its own copy of the window.
  template <class Job, class Worker, class Units = TanhUnits>
  EIGEN_DONT_INLINE Index advance(const Job& job, Index step, Window<Layout>& window,
                                  Worker& worker, Units units = {}) {
    const auto [first_chunk, end_chunk] = worker.share(chunks_);
    const SlotRange own_slots{network_.chunks[first_chunk].begin,
                              network_.chunks[end_chunk - 1].end};
    const bool fetching = end_chunk - first_chunk < chunks_ && network_.recurrence->reads_widely();
    Scalar* scratch = memory_.data() + 2 * half_size_ + first_chunk * scratch_size_;
    // A store of a packet may alias anything, so what is not in a local is read again each step.
    const Network<Scalar>& network = network_;
    const Index chunks = chunks_, chunk_size = chunk_size_, state_size = state_size_;
    const SlotRange* const slots = network.chunks.data();
    Scalar *now = state(step), *next = state(step + 1);
    for (bool more = true; more; ++step, std::swap(now, next)) {
      const Scalar* inputs = window.inputs(step);
      network.recurrence->template project<Layout>(now, scratch);
      for (Index at = first_chunk; at < end_chunk; ++at) {
        // To and fro, so that each step starts on the weights that are still in the cache.
        const Index chunk = step & 1 ? first_chunk + end_chunk - 1 - at : at;
        Scalar* partial = now + state_size + chunk * chunk_size;
        const bool has_inputs = Job::predicts && chunk == chunks - 1;
        if (has_inputs)
          input_readout_.transposed_product(readout_->read_inputs, inputs, partial, false);
        leaky_step<Layout>(network, slots[chunk], inputs, now, scratch, next, units);
        // A pass of its own: within the step, it would wait for each tile's tanh.
        if constexpr (Job::predicts)
          state_readout_.transposed_product(slots[chunk], next, partial, has_inputs);
      }
      more = worker.finish(step);
      if (fetching) fetch_others_part(next, own_slots);
      if constexpr (Job::predicts) add_up(now + state_size, window.newest());
      job.finish_step(step, *this, window, worker);
      window.move_on();
    }
    return step;
  }

  // Marks the members whose prediction is unusual in a column for which matters(member, column).
  template <class Matters = EveryCell>
  EIGEN_ALWAYS_INLINE void watch(Index step, Window<Layout>& window, Scalar limit,
                                 Matters matters = {}) {
    if (!is_usual(window.newest())) mark_unusual(step, window, limit, matters);
  }

  Scalar limit() const { return readout_->limit; }
  bool all_diverged() const { return diverged_ == members_.count; }

  void keep_state(Index step, SlotRange units, const View<Scalar, 3> states) {
    const Scalar* cells = state(step + 1);
    if constexpr (lanes == 1) {
      constexpr int width = packet_size<Scalar>;
      for (; states.strides[2] == 1 && units.begin + width <= units.end; units.begin += width) {
        Eigen::internal::pstoreu(&states(members_.first, step, units.begin),
                                 Layout::picked(cells, slot_of_ + units.begin));
      }
    }
    for_each_cell(units, [&](Index member, Index unit, Index cell) {
      states(member, step, unit) = cells[cell];
    });
  }

  void keep_last_state(Index steps_taken) {
    if (!run_.last_state) return;
    const Scalar* cells = state(steps_taken);
    for_each_cell({0, network_.units}, [&](Index member, Index unit, Index cell) {
      run_.last_state(member, unit) = cells[cell];
    });
  }

  // Steps alternate between two halves, so that workers need to meet only once a step.
  // Each half holds a state, and then the chunks' partial sums of the next prediction.
  Scalar* state(Index step) { return memory_.data() + margin + (step & 1) * half_size_; }

 private:
  template <class Visit>
  EIGEN_ALWAYS_INLINE void for_each_cell(SlotRange units, const Visit& visit) const {
    for (Index lane = 0; lane < (lanes == 1 ? 1 : members_.count); ++lane) {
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

  EIGEN_ALWAYS_INLINE void add_up(const Scalar* partial, Scalar* prediction) const {
    using Sums = Eigen::Map<const PartialSums<Layout>>;
    const Index outputs = network_.outputs(), chunks = chunks_;
    for (Index output = 0; output < outputs; ++output, partial += sums_per_output) {
      PartialSums<Layout> sums = Sums(partial);
      for (Index chunk = 1; chunk < chunks; ++chunk) sums += Sums(partial + chunk * chunk_size_);
      total<Layout>(sums, prediction + output * lanes);
    }
  }

  // The one test that a healthy step pays for: the usual range lies inside the limit.
  EIGEN_ALWAYS_INLINE bool is_usual(const Scalar* prediction) const {
    for (const auto [low, high] : readout_->usual_range) {
      if (!Layout::within(prediction, low, high)) return false;
      prediction += lanes;
    }
    return true;
  }

  template <class Matters>
  EIGEN_DONT_INLINE void mark_unusual(Index step, Window<Layout>& window, Scalar limit,
                                      Matters matters) {
    window.for_each_cell([&](Index member, Index column, Scalar value) {
      if (readout_->usual_range[column].holds(value) || !matters(member, column)) return;
      if (run_.strayed_at[member] < 0) run_.strayed_at[member] = step;
      if (!(std::abs(value) <= limit) && run_.diverged_at[member] < 0) {
        run_.diverged_at[member] = step;
        ++diverged_;
      }
    });
  }

  const Network<Scalar>& network_;
  const Run<Scalar>& run_;
  const MemberRange members_;
  const std::int32_t* const slot_of_;
  const Index chunks_, chunk_size_, state_size_, half_size_, scratch_size_;
  Buffer<Scalar> memory_;
  const Readout<Scalar>* readout_ = nullptr;
  LaneMatrix<Layout> state_readout_, input_readout_;
  Index diverged_ = 0;
};

}  // namespace echocast

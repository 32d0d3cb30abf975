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
  template <class Worker, class Units = TanhUnits>
  Index advance(Index step, Window<Layout>& window, Worker& worker, Units units = {}) {
    const auto [first_chunk, end_chunk] = worker.share(chunks_);
    const auto [first_unit, end_unit] = worker.share(network_.units);
    const SlotRange own_slots{network_.chunks[first_chunk].begin,
                              network_.chunks[end_chunk - 1].end};
    const bool fetching = end_chunk - first_chunk < chunks_ && network_.recurrence->reads_widely();
    Scalar* scratch = memory_.data() + 2 * half_size_ + first_chunk * scratch_size_;
    Index kept = run_.kept_before(step), since_kept = run_.since_kept + step - kept * run_.every;
    // A store of a packet may alias anything, so what is not in a local is read again each step.
    const Network<Scalar>& network = network_;
    const Index first_closed = run_.series.shape[1] - run_.start;
    const bool always_predicting = run_.predictions || run_.bridges,
               feeds_back = window.feeds_back();
    const bool has_extras = run_.noise || run_.inputs || run_.states || step < first_closed;
    const Index every = run_.predictions ? run_.every : 0;
    const Index chunks = chunks_, chunk_size = chunk_size_, state_size = state_size_;
    const SlotRange* const slots = network.chunks.data();
    Scalar *now = state(step), *next = state(step + 1);
    for (bool more = true; more; ++step, std::swap(now, next)) {
      const bool closed = step >= first_closed;
      const bool predicting = always_predicting || (closed && feeds_back);
      const Scalar* inputs = window.inputs(step);
      network.recurrence->template project<Layout>(now, scratch);
      for (Index at = first_chunk; at < end_chunk; ++at) {
        // To and fro, so that each step starts on the weights that are still in the cache.
        const Index chunk = step & 1 ? first_chunk + end_chunk - 1 - at : at;
        Scalar* partial = now + state_size + chunk * chunk_size;
        const bool has_inputs = predicting && chunk == chunks - 1;
        if (has_inputs) {
          network.input_readout.template transposed_product<Layout>(network.read_inputs, inputs,
                                                                    partial);
        }
        leaky_step<Layout>(network, slots[chunk], inputs, now, scratch, next, units);
        // A pass of its own: within the step, it would wait for each tile's tanh.
        if (predicting) {
          network.state_readout.template transposed_product<Layout>(slots[chunk], next, partial,
                                                                    has_inputs);
        }
      }
      more = worker.finish(step);
      if (fetching) fetch_others_part(next, own_slots);
      if (predicting) add_up(now + state_size, window.newest());
      if (has_extras && run_.noise) window.add_noise(step);
      if (worker.leads()) {
        if (predicting && !is_usual(window.newest())) mark_unusual(step, window);
        if (++since_kept == every) {
          keep_prediction(kept++, window);
          since_kept = 0;
        }
      }
      if (has_extras) {
        if (run_.inputs && worker.leads()) keep_inputs(step, inputs);
        if (run_.states) keep_state(step, {first_unit, end_unit});
        if (!closed) window.observe(run_.start + step);
      }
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

  // Steps alternate between two halves, so that workers need to meet only once a step.
  // Each half holds a state, and then the chunks' partial sums of the next prediction.
  Scalar* state(Index step) { return memory_.data() + margin + (step & 1) * half_size_; }

 private:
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
    for (const auto [low, high] : network_.usual_range) {
      if (!Layout::within(prediction, low, high)) return false;
      prediction += lanes;
    }
    return true;
  }

  EIGEN_DONT_INLINE void mark_unusual(Index step, Window<Layout>& window) {
    window.for_each_cell([&](Index member, Index column, Scalar value) {
      if (network_.usual_range[column].holds(value)) return;
      // A prediction that a measurement replaces does no harm.
      if (run_.bridges && !std::isnan(run_.series(member, run_.start + step, column))) return;
      if (run_.strayed_at[member] < 0) run_.strayed_at[member] = step;
      if (!(std::abs(value) <= run_.limit) && run_.diverged_at[member] < 0) {
        run_.diverged_at[member] = step;
        ++diverged_;
      }
    });
  }

  EIGEN_ALWAYS_INLINE void keep_prediction(Index row, Window<Layout>& window) {
    window.for_each_cell([&](Index member, Index column, Scalar value) {
      run_.predictions(member, row, column) =
          static_cast<Scalar>(network_.output_scaling[column].restore(value));
    });
  }

  void keep_inputs(Index step, const Scalar* inputs) {
    for (Index lane = 0; lane < used_lanes(); ++lane) {
      for (Index input = 0; input < network_.inputs(); ++input) {
        run_.inputs(members_.first + lane, step, input) = inputs[input * lanes + lane];
      }
    }
  }

  void keep_state(Index step, SlotRange units) {
    const Scalar* cells = state(step + 1);
    const View<Scalar, 3> states = run_.states;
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

  const Network<Scalar>& network_;
  const Run<Scalar>& run_;
  const MemberRange members_;
  const std::int32_t* const slot_of_;
  const Index chunks_, chunk_size_, state_size_, half_size_, scratch_size_;
  Buffer<Scalar> memory_;
  Index diverged_ = 0;
};

}  // namespace echocast

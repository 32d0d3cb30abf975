// A serial square-root ensemble Kalman filter (Whitaker and Hamill) on the closed loop's state:
// the reservoir and the latest rows. Members run in lanes, through the one loop.
#pragma once

#include "kernels/jobs.hpp"
#include "threads/team.hpp"

namespace echocast {

// What a filter remembers beside its members. Values are normalised.
struct FilterMemory {
  std::int64_t &age, &warming;  // its steps so far; the measured rows still to be taken as given
  double& surprise;        // the running mean of squared innovations, less twice those expected
  View<double, 1> latest;  // the last measurement of each column
};

// Standard deviations of the normalised columns.
struct FilterErrors {
  View<const double, 1> measurement, process;
};

// What is kept of each step: the members' mean. Any may be absent.
struct FilterResults {
  View<double, 2> predictions, estimates;  // of the row, before and after its measurements
  View<double, 2> features;                // those that gave the prediction, without the constant
};

// Confines what a measurement of a field changes: few members show chance links between far sites.
// It is absent for other networks.
struct Localisation {
  View<const std::int64_t, 2> nearby;    // for each column, the columns around it, or -1
  View<const double, 1> weights;         // of each of those
  View<const std::int64_t, 1> patch_at;  // the patch whose reservoir moves with a column, or -1
};

inline constexpr auto signs_of_bits = [] {
  std::array<std::array<double, 4>, 16> table{};
  for (int at = 0; at < 64; ++at) table[at / 4][at % 4] = at / 4 >> at % 4 & 1 ? 1 : -1;
  return table;
}();

class Filter {
  using Layout = MemberLanes<double, 1>;
  using Row = Eigen::ArrayXd;  // one value of each member
  static constexpr int lanes = Layout::members;
  // A filter that has lost its way finds it again by trusting the model less.
  static constexpr double surprise_rate = 0.1, surprise_as_error = 0.1;
  static constexpr double far_out = 4;  // standard deviations of an innovation

 public:
  // `members` is a closed loop of the ensemble, whose size is a multiple of the lanes.
  Filter(const Run<double>& members, FilterMemory memory, FilterErrors errors,
         Localisation localisation)
      : run_(members),
        network_(*members.network),
        size_(members.members),
        memory_(memory),
        errors_(errors),
        localisation_(localisation),
        row_(size_),
        signs_(size_),
        change_(size_) {
    for (Index first = 0; first < size_; first += lanes) {
      loops_.emplace_back(members, MemberRange{first, lanes});
      windows_.emplace_back(members, MemberRange{first, lanes});
    }
    rings_ = newest_ = Cells(loops_.size());
    states_.assign(network_.patches(), rings_);
  }

  // Takes in `rows`, with NaN where nothing was measured.
  void take(View<const double, 2> rows, FilterResults results, Interrupt& interrupt) {
    for (Index step = 0; step < rows.shape[0]; ++step, ++memory_.age) {
      if (step % 64 == 63 && interrupt.requested()) break;
      predict(step);
      if (results.features) keep_features(step, results.features[step]);
      const bool is_warming = memory_.warming > 0;
      if (!is_warming) disturb();
      if (results.predictions) keep_row(results.predictions[step]);
      bool is_measured = false;
      for (Index column = 0; column < network_.outputs(); ++column) {
        if (std::isnan(rows(step, column))) continue;
        is_measured = true;
        memory_.latest(column) = network_.output_scaling[column].normalise(rows(step, column));
        if (!is_warming) correct(column);
      }
      if (is_warming) {
        scatter_around_latest();
        memory_.warming -= is_measured;
      }
      if (results.estimates) keep_row(results.estimates[step]);
    }
    for (std::size_t at = 0; at < loops_.size(); ++at) {
      loops_[at].keep_last_state(rows.shape[0]);
      windows_[at].keep_last_window();
    }
  }

 private:
  using Cells = std::vector<double*>;  // an array of cells (layout.hpp) for each vector of members

  void predict(Index step) {
    Soloist one_step{step + 1};
    for (std::size_t at = 0; at < loops_.size(); ++at) {
      newest_[at] = windows_[at].newest();
      loops_[at].advance(Coast{}, step, windows_[at], one_step);
      for (Index patch = 0; patch < network_.patches(); ++patch) {
        states_[patch][at] = loops_[at].bank(patch).state(step + 1);
      }
      rings_[at] = windows_[at].ring();
    }
  }

  // Adds the model's error to the prediction. A member that leaves the range of both the training
  // data and the measurements is held at its edge, so that a filter never blows up.
  void disturb() {
    const double extra = surprise_as_error * std::max(memory_.surprise, 0.0);
    for (Index column = 0; column < network_.outputs(); ++column) {
      const auto [low, high] = run_.readout->usual_range[column];
      const double latest = memory_.latest(column), margin = (high - low) / 6;
      const double process = errors_.process(column);
      read(newest_, column);
      row_ = row_.max(std::min(low, latest - margin)).min(std::max(high, latest + margin));
      row_ += std::sqrt(process * process + extra) * signs(column, 0);
      write(newest_, column);
    }
  }

  // While the reservoir settles, its predictions mean nothing.
  void scatter_around_latest() {
    for (Index column = 0; column < network_.outputs(); ++column) {
      row_ = memory_.latest(column) + std::min(errors_.measurement(column), 0.5) * signs(column, 0);
      write(newest_, column);
    }
  }

  // The Kalman update by the latest measurement of a column.
  void correct(Index column) {
    const double noise = errors_.measurement(column) * errors_.measurement(column);
    read(newest_, column);
    const double mean = row_.mean(), innovation = memory_.latest(column) - mean;
    const double square = innovation * innovation;
    row_ -= mean;
    double variance = row_.square().mean() + noise;
    memory_.surprise += surprise_rate * (square - 2 * variance - memory_.surprise);
    // Far out, the members say nothing about the rest of the state, so this column alone gives way.
    const double lacking = std::max(square / (far_out * far_out) - variance, 0.0);
    if (lacking > 0) {
      row_ += std::sqrt(lacking) * signs(column, 1);
      variance = row_.square().mean() + noise;
      row_ += mean;
      write(newest_, column);
      row_ -= mean;
    }
    if (!(variance > 0)) return;
    change_ = (innovation - row_ / (1 + std::sqrt(noise / variance))) / (variance * size_);
    const Index ring = windows_[0].ring_size() / lanes;
    if (!localisation_.nearby) {
      regress(states_[0], {0, network_.units}, 1);
      regress(rings_, {0, ring}, 1);
    }
    for (Index at = 0; at < localisation_.nearby.shape[1]; ++at) {
      const Index other = localisation_.nearby(column, at);
      if (other < 0) continue;
      const double weight = localisation_.weights(at);
      for (Index slot = other; slot < ring; slot += network_.outputs()) {
        regress(rings_, {slot, slot + 1}, weight);
      }
      const Index patch = localisation_.patch_at(other);
      if (patch >= 0) regress(states_[patch], {0, network_.units}, weight);
    }
  }

  // Each slot's values gain `weight` times change_ times their product with row_, whose mean is 0.
  void regress(const Cells& cells, SlotRange slots, double weight) {
    if (size_ == 16) return regress_in<16 / lanes>(cells, slots, weight);
    if (size_ == 24) return regress_in<24 / lanes>(cells, slots, weight);
    regress_in<Eigen::Dynamic>(cells, slots, weight);
  }

  // With a fixed count of vectors, all but the cells stay in registers.
  template <int count>
  void regress_in(const Cells& cells, SlotRange slots, double weight) {
    using Local = Eigen::Array<double, count == Eigen::Dynamic ? count : count * lanes, 1>;
    const Index vectors = count == Eigen::Dynamic ? size_ / lanes : count;
    const Local deviations = row_, change = weight * change_;
    const Eigen::Array<double*, count, 1> starts =
        Eigen::Map<const Eigen::Array<double*, count, 1>>(cells.data(), vectors);
    for (Index cell = slots.begin * lanes; cell < slots.end * lanes; cell += lanes) {
      const auto origin = splat(starts[0][cell]);  // keeps a small spread from rounding away
      auto sums = splat(0.0);
      for (Index at = 0; at < vectors; ++at) {
        const auto values = psub(Layout::load(starts[at] + cell), origin);
        sums = pmadd(values, Layout::load(deviations.data() + at * lanes), sums);
      }
      const auto product = splat(Eigen::internal::predux(sums));
      for (Index at = 0; at < vectors; ++at) {
        const auto values = Layout::load(starts[at] + cell);
        Layout::store(starts[at] + cell,
                      pmadd(product, Layout::load(change.data() + at * lanes), values));
      }
    }
  }

  // Random signs less their mean: a function of the filter's age, the column and the use.
  const Row& signs(Index column, int use) {
    const std::uint64_t key = (memory_.age * network_.outputs() + column) * 2 + use;
    SplitMix64 draw(SplitMix64(key * SplitMix64::stride)());
    std::uint64_t bits = 0;
    for (Index member = 0; member < size_; member += 4, bits >>= 4) {
      if (member % 64 == 0) bits = draw();
      std::copy_n(signs_of_bits[bits % 16].data(), 4, &signs_(member));
    }
    return signs_ -= signs_.mean();
  }

  void read(const Cells& cells, Index slot) {
    for (std::size_t at = 0; at < cells.size(); ++at) {
      Layout::copy(cells[at] + slot * lanes, &row_(at * lanes));
    }
  }
  void write(const Cells& cells, Index slot) {
    for (std::size_t at = 0; at < cells.size(); ++at) {
      Layout::copy(&row_(at * lanes), cells[at] + slot * lanes);
    }
  }
  double mean(const Cells& cells, Index slot) {
    read(cells, slot);
    return row_.mean();
  }

  void keep_row(View<double, 1> row) {
    for (Index column = 0; column < network_.outputs(); ++column) {
      row(column) = network_.output_scaling[column].restore(mean(newest_, column));
    }
  }

  // Of a network without patches.
  void keep_features(Index step, View<double, 1> features) {
    const auto& slot_of = network_.recurrence->order().slot_of;
    of_state_.clear();
    of_inputs_.clear();
    for (std::size_t at = 0; at < loops_.size(); ++at) {
      Bank<Layout>& bank = loops_[at].bank(0);
      of_state_.push_back(bank.state_features(step + 1));
      of_inputs_.push_back(loops_[at].input_features(bank, step, windows_[at]));
    }
    for (Index at = 0; at < features.shape[0]; ++at) {
      features(at) = at < network_.units ? mean(of_state_, slot_of[at])
                                         : mean(of_inputs_, at - network_.units);
    }
  }

  const Run<double>& run_;
  const Network<double>& network_;
  const Index size_;
  FilterMemory memory_;
  FilterErrors errors_;
  Localisation localisation_;
  std::vector<Loop<Layout>> loops_;
  std::vector<Window<Layout>> windows_;
  std::vector<Cells> states_;  // of each patch
  Cells rings_, newest_, of_state_, of_inputs_;
  Row row_, signs_, change_;
};

}  // namespace echocast

// prediction = weights^T [r; u; 1], normalised. Never changed once built, so threads can share it.
#pragma once

#include "kernels/network.hpp"

namespace echocast {

template <class Scalar>
struct Interval {
  Scalar low, high;

  bool holds(Scalar value) const { return low <= value && value <= high; }  // never for NaN
};

template <class Scalar>
struct Readout {
  // `weights` is (1 or members, units + inputs + 1, outputs).
  Readout(const Network<Scalar>& network, View<const double, 3> weights)
      : recurrence(network.recurrence), inputs(network.inputs()) {
    // Weights that leave the inputs out need only the tile with the constant.
    read_inputs = {inputs - inputs % tile_slots<Scalar>, network.input_slots};
    for (Index member = 0; member < weights.shape[0]; ++member) {
      of_state.push_back(network.by_slot(weights[member]));
      of_inputs.emplace_back(inputs + 1, network.outputs(), [&](Index input, Index output) {
        const double weight = weights(member, network.units + input, output);
        if (input < inputs && weight != 0) read_inputs.begin = 0;
        return weight;
      });
    }
  }

  // One member's, for all members of another run.
  Readout(const Readout& all, Index member)
      : recurrence(all.recurrence),
        inputs(all.inputs),
        of_state{all.of_state[member]},
        of_inputs{all.of_inputs[member]},
        read_inputs(all.read_inputs),
        usual_range(all.usual_range),
        limit(all.limit) {}

  bool fits(const Network<Scalar>& network) const {
    const Order &own = recurrence->order(), &other = network.recurrence->order();
    return (&own == &other || own.unit_of == other.unit_of) && inputs == network.inputs() &&
           of_state.front().columns() == network.outputs();
  }
  Index count() const { return static_cast<Index>(of_state.size()); }

  std::shared_ptr<const Recurrence<Scalar>> recurrence;  // whose order of slots it has
  Index inputs;
  std::vector<TiledMatrix<Scalar>> of_state, of_inputs;
  SlotRange read_inputs;
  std::vector<Interval<Scalar>> usual_range;  // of each output, inside the limit
  Scalar limit = 0;                           // a larger prediction has diverged
};

// The matrices of the members in a vector's lanes: one for all, or theirs side by side.
template <class Layout>
class LaneMatrix {
  using Scalar = typename Layout::Scalar;

 public:
  LaneMatrix() = default;
  LaneMatrix(const std::vector<TiledMatrix<Scalar>>& matrices, MemberRange members) {
    if (matrices.size() == 1) {
      shared_ = matrices.data();
    } else if constexpr (Layout::members == 1) {
      shared_ = &matrices[members.first];
    } else {
      own_.interleave(&matrices[members.first], members.count);
    }
  }

  EIGEN_ALWAYS_INLINE void transposed_product(SlotRange range, const Scalar* cells, Scalar* partial,
                                              bool adding) const {
    if constexpr (Layout::members == 1) {
      shared_->template transposed_product<Layout>(range, cells, partial, adding);
    } else {
      product_in_lanes(range, cells, partial, adding);
    }
  }

 private:
  // Compiled once for all jobs. Only one member's step is short enough for a call to show.
  EIGEN_DONT_INLINE void product_in_lanes(SlotRange range, const Scalar* cells, Scalar* partial,
                                          bool adding) const {
    if (shared_) {
      shared_->template transposed_product<Layout>(range, cells, partial, adding);
    } else {
      own_.template transposed_product<Layout>(range, cells, partial, adding);
    }
  }

  const TiledMatrix<Scalar>* shared_ = nullptr;
  TiledMatrix<Scalar, Layout::members> own_;
};

}  // namespace echocast

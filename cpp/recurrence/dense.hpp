// W r for a dense W.
#pragma once

#include "recurrence/form.hpp"
#include "simd/tiled_matrix.hpp"
#include "simd/view.hpp"

namespace echocast {

template <class Scalar>
class Dense {
 public:
  static constexpr const char* name = "dense";

  explicit Dense(View<const double, 2> matrix)
      : order(Order::natural(matrix.shape[0])), matrix_(order.size(), order.size(), matrix) {}

  Cost cost() const {
    const double entries = static_cast<double>(order.size()) * order.size();
    return {entries / packet_size<Scalar>, 0.6 * entries};
  }

  template <class Layout, class Finish>
  EIGEN_ALWAYS_INLINE void multiply(SlotRange range, Operands<Scalar> operands,
                                    const Finish& finish) const {
    const Scalar* state = operands.state;
    for_each_tile<Layout>(range, [&](auto tile) ECHOCAST_INLINE_LAMBDA {
      typename Layout::Vector sums[decltype(tile)::count];
      tile.load_weights(operands.bias, sums);
      matrix_.reader().add_product(tile, state, sums);
      finish(tile, sums);
    });
  }

  Order order;

 private:
  TiledMatrix<Scalar> matrix_;
};

}  // namespace echocast

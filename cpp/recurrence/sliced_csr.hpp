// W r for any sparse W. Rows of similar length share a packet, padded to the longest of them.
#pragma once

#include <algorithm>

#include "recurrence/csr.hpp"
#include "recurrence/form.hpp"
#include "simd/layout.hpp"

namespace echocast {

inline constexpr double cycles_per_gathered_link = 0.85;

template <class Scalar, class Column>
class SlicedCsr {
 public:
  static constexpr const char* name = "sparse";

  explicit SlicedCsr(const Csr& matrix) : order(order_by_length(matrix)) {
    weights_.reserve(matrix.values.size() * 9 / 8);
    sources_.reserve(weights_.capacity());
    const auto length = [&](Index slot) { return matrix.length(order.unit_of[slot]); };
    for (Index first = 0; first < order.size(); first += tile_slots<Scalar>) {
      const Index end = std::min(first + tile_slots<Scalar>, round_up(order.size(), lanes));
      const Index common = length(end - lanes);
      Slice& slice = slices_.emplace_back();
      slice.start = weights_.size();
      for (Index link = 0; link < common; ++link) {
        for (Index slot = first; slot < end; slot += lanes) append(matrix, slot, link);
      }
      slice.common_end = weights_.size();
      for (int p = 0; p < tile_packets; ++p) {
        const Index slot = first + p * lanes;
        for (Index link = common; slot < end && link < length(slot); ++link) {
          append(matrix, slot, link);
        }
        slice.packet_end[p] = weights_.size();
      }
    }
  }

  Cost cost() const { return {cycles_per_gathered_link * weights_.size(), 1.5 * weights_.size()}; }

  template <class Layout, class Finish>
  EIGEN_ALWAYS_INLINE void multiply(SlotRange range, Operands<Scalar> operands,
                                    const Finish& finish) const {
    const Scalar* state = operands.state;
    const Slice* next_slice = slices_.data() + range.begin / tile_slots<Scalar>;
    const Scalar* weights = weights_.data();
    const Column* sources = sources_.data();
    for_each_tile<Layout>(range, [&](auto tile) ECHOCAST_INLINE_LAMBDA {
      const Slice& slice = *next_slice;
      if (tile.pass == Layout::passes - 1) ++next_slice;
      typename Layout::Vector sums[decltype(tile)::count];
      tile.load_weights(operands.bias, sums);
      const auto add_link = [&](int p, std::size_t at) ECHOCAST_INLINE_LAMBDA {
        sums[p] =
            pmadd(Layout::weights(weights + at), Layout::picked(state, sources + at), sums[p]);
      };
      std::size_t at = slice.start;
      for (; at < slice.common_end; at += tile.count * lanes) {
        for (int p = 0; p < tile.count; ++p) add_link(p, at + tile.offset(p));
      }
      if (at < slice.packet_end[tile.count - 1]) {
        ECHOCAST_UNROLL
        for (int p = 0; p < tile.count - 1; ++p) {
          for (; at < slice.packet_end[p]; at += lanes) add_link(p, at + tile.pass);
        }
      }
      finish(tile, sums);
    });
  }

  Order order;

 private:
  static constexpr int lanes = packet_size<Scalar>;

  // A tile's links: first as many as all of its packets have, side by side, then each one's rest.
  struct Slice {
    std::size_t start, common_end, packet_end[tile_packets];
  };

  // Each tile has its longest rows first. Long and short tiles alternate, which gives equal
  // ranges of slots, and so the threads, equal work.
  static Order order_by_length(const Csr& matrix) {
    constexpr Index height = tile_slots<Scalar>;
    auto sorted = Order::natural(matrix.size()).unit_of;
    std::stable_sort(sorted.begin(), sorted.end(),
                     [&](auto a, auto b) { return matrix.length(a) > matrix.length(b); });
    auto dealt = sorted;
    const Index tiles = matrix.size() / height;
    for (Index tile = 0; tile < tiles; ++tile) {
      const Index rank = tile % 2 ? tiles - 1 - tile / 2 : tile / 2;
      std::copy_n(sorted.begin() + rank * height, height, dealt.begin() + tile * height);
    }
    return Order(std::move(dealt));
  }

  // One link of each row of the packet that starts at `first`; a weight of 0 where it has none.
  void append(const Csr& matrix, Index first, Index link) {
    for (Index slot = first; slot < first + lanes; ++slot) {
      const bool present = slot < order.size() && link < matrix.length(order.unit_of[slot]);
      const Index at = present ? matrix.row_starts[order.unit_of[slot]] + link : 0;
      weights_.push_back(static_cast<Scalar>(present ? matrix.values[at] : 0));
      sources_.push_back(static_cast<Column>(present ? order.slot_of[matrix.columns[at]] : 0));
    }
  }

  std::vector<Slice> slices_;
  Buffer<Scalar> weights_;
  Buffer<Column> sources_;
};

}  // namespace echocast

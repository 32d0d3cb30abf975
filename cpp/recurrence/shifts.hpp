// W r for a W whose entries lie on a few diagonals, each of which reads the state shifted: delay
// lines, cycles, bands, ring lattices and, once numbered along its cycles, any permutation.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>

#include "recurrence/csr.hpp"
#include "recurrence/form.hpp"
#include "simd/layout.hpp"

namespace echocast {

template <class Scalar>
class Shifts {
 public:
  static constexpr const char* name = "shift";

  // Nothing unless it beats that many cycles for each link. Gives up once it is clearly behind.
  static std::optional<Shifts> if_faster_than(double link_cycles, const Csr& matrix) {
    Shifts shifts(along_chains(matrix));
    const double total = link_cycles * matrix.values.size();
    double budget = 30;
    for (Index first = 0; first < matrix.size(); first += height) {
      budget += link_cycles * shifts.add_tile(matrix, first);
      if (shifts.cost().unit_lanes > std::min(budget + total / 20 + 200, total + 30))
        return std::nullopt;
    }
    return shifts;
  }

  Cost cost() const {
    const double slots = tile_weights_.size() + 2.0 * patch_weights_.size();
    return {1.3 * slots / lanes, 1.3 * slots};
  }

  // Reads up to a tile beyond either end of the state, with a weight of 0.
  template <class Layout, class Finish>
  EIGEN_ALWAYS_INLINE void multiply(SlotRange range, Operands<Scalar> operands,
                                    const Finish& finish) const {
    const Scalar* state = operands.state;
    const Starts* starts = starts_.data() + range.begin / height;
    const Index* offsets = tile_offsets_.data();
    const Scalar* weights = tile_weights_.data();
    for_each_tile<Layout>(range, [&](auto tile) ECHOCAST_INLINE_LAMBDA {
      typename Layout::Vector sums[decltype(tile)::count];
      tile.load_weights(operands.bias, sums);
      for (std::size_t at = starts[0].diagonal; at < starts[1].diagonal; ++at) {
        const Scalar* source = state + (tile.slot(0) + offsets[at]) * Layout::members;
        for (int p = 0; p < tile.count; ++p) {
          sums[p] = pmadd(Layout::weights(weights + at * height + tile.offset(p)),
                          Layout::load(source + p * lanes * Layout::members), sums[p]);
        }
      }
      for (std::size_t at = starts[0].patch; at < starts[1].patch; ++at) {
        const Patch patch = patches_[at];
        const auto weight = Layout::weights(&patch_weights_[at * lanes + tile.pass]);
        const auto value = Layout::load(state + (patch.source + tile.pass) * Layout::members);
        for (int p = 0; p < tile.count; ++p) {
          if (p == patch.packet) sums[p] = pmadd(weight, value, sums[p]);
        }
      }
      if (tile.pass == Layout::passes - 1) ++starts;
      finish(tile, sums);
    });
  }

  Order order;

 private:
  static constexpr int lanes = packet_size<Scalar>;
  static constexpr Index height = tile_slots<Scalar>;

  // One packet's piece of a diagonal that is too empty to run over the whole tile.
  struct Patch {
    Index packet, source;
  };
  struct Starts {
    std::size_t diagonal, patch;
  };
  struct Link {
    Index offset, slot;
    double weight;
  };

  explicit Shifts(Order units) : order(std::move(units)) {}

  // If no unit reads two others, puts each one right after the unit that it reads, where it can.
  static Order along_chains(const Csr& matrix) {
    const auto size = static_cast<std::int32_t>(matrix.size());
    std::vector<std::int32_t> reader(size, -1), source(size, -1), units;
    for (std::int32_t row = 0; row < size; ++row) {
      for (Index at = matrix.row_starts[row]; at < matrix.row_starts[row + 1]; ++at) {
        if (matrix.columns[at] == row) continue;
        if (source[row] >= 0) return Order::natural(size);
        reader[source[row] = matrix.columns[at]] = row;
      }
    }
    std::vector<bool> placed(size);
    // Open chains start at their heads; what is left then is cycles, which can start anywhere.
    for (const bool heads_only : {true, false}) {
      for (std::int32_t start = 0; start < size; ++start) {
        if (heads_only && source[start] >= 0 && reader[source[start]] == start) continue;
        for (std::int32_t unit = start; unit >= 0 && !placed[unit]; unit = reader[unit]) {
          placed[unit] = true;
          units.push_back(unit);
        }
      }
    }
    return Order(std::move(units));
  }

  // Returns the number of links.
  std::size_t add_tile(const Csr& matrix, Index first) {
    std::vector<Link> links;
    links.reserve(4 * height);
    for (Index slot = first; slot < std::min(first + height, order.size()); ++slot) {
      const Index row = order.unit_of[slot];
      for (Index at = matrix.row_starts[row]; at < matrix.row_starts[row + 1]; ++at) {
        links.push_back({order.slot_of[matrix.columns[at]] - slot, slot, matrix.values[at]});
      }
    }
    std::sort(links.begin(), links.end(), [](const Link& a, const Link& b) {
      return std::tie(a.offset, a.slot) < std::tie(b.offset, b.slot);
    });
    for (auto link = links.begin(); link != links.end();) {
      const Index offset = link->offset;
      const auto end = std::find_if(link, links.end(), [=](auto& l) { return l.offset != offset; });
      if (end - link > tile_packets / 2 && (end - 1)->slot - link->slot >= 2 * lanes) {
        tile_offsets_.push_back(offset);
        tile_weights_.resize(tile_weights_.size() + height);
        for (; link != end; ++link)
          *(tile_weights_.end() - height + (link->slot - first)) += link->weight;
      }
      for (Index packet = -1; link != end; ++link) {
        if (packet != link->slot / lanes) {
          packet = link->slot / lanes;
          patches_.push_back({packet - first / lanes, packet * lanes + offset});
          patch_weights_.resize(patch_weights_.size() + lanes);
        }
        *(patch_weights_.end() - lanes + link->slot % lanes) += link->weight;
      }
    }
    starts_.push_back({tile_offsets_.size(), patches_.size()});
    return links.size();
  }

  std::vector<Starts> starts_{{0, 0}};
  std::vector<Index> tile_offsets_;
  std::vector<Patch> patches_;
  Buffer<Scalar> tile_weights_, patch_weights_;
};

}  // namespace echocast

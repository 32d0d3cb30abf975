// What the forms of the recurrent matrix have in common.
//
// A form has a `name`, an `order`, a `cost()`, and multiply<Layout>(range, operands, finish), which
// calls finish(tile, W state + bias) for each tile of the range, with the sums in registers.
// The range starts on a tile.
#pragma once

#include <numeric>

#include "simd/packet.hpp"

namespace echocast {

template <class Scalar>
struct Operands {
  const Scalar* state;  // with a margin of zeros, one tile wide, on either side
  const Scalar* bias;
  const Scalar* scratch;  // as Recurrence::project left it for this state
};

// Which unit sits in which slot. Callers only ever see units.
struct Order {
  std::vector<std::int32_t> unit_of, slot_of;

  explicit Order(std::vector<std::int32_t> units)
      : unit_of(std::move(units)), slot_of(unit_of.size()) {
    for (Index slot = 0; slot < size(); ++slot) {
      slot_of[unit_of[slot]] = static_cast<std::int32_t>(slot);
    }
  }

  static Order natural(Index size) {
    std::vector<std::int32_t> units(size);
    std::iota(units.begin(), units.end(), 0);
    return Order(std::move(units));
  }

  Index size() const { return static_cast<Index>(unit_of.size()); }
};

// Rough clock cycles of a step, for choosing layouts and thread counts.
struct Cost {
  double unit_lanes, member_lanes;
};

}  // namespace echocast

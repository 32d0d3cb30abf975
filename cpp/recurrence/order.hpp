// Which unit sits in which slot. Callers only ever see units.
#pragma once

#include <numeric>

#include "kernels/simd.hpp"

namespace echocast {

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

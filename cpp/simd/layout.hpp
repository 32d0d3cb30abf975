// The ways to fill a vector: with neighbouring units, or with one unit of several members.
//
// Units sit in numbered slots, in the order that suits the recurrence, padded to whole packets.
// Whatever differs between members is stored as cells[slot][member]. All layouts add the same
// numbers in the same order, so a member's result is bit-identical alone and in a batch.
#pragma once

#include <type_traits>

#include "simd/pair.hpp"

namespace echocast {

template <class Real, int packets>
struct Vectors {
  using Scalar = Real;
  using Vector = std::conditional_t<packets == 1, Packet<Real>, Pair<Packet<Real>>>;

  static EIGEN_ALWAYS_INLINE Vector load(const Scalar* cells) {
    if constexpr (packets == 1) {
      return ploadu<Packet<Real>>(cells);
    } else {
      return {pload<Packet<Real>>(cells), pload<Packet<Real>>(cells + packet_size<Real>)};
    }
  }
  static EIGEN_ALWAYS_INLINE void store(Scalar* cells, const Vector& values) {
    if constexpr (packets == 1) {
      pstore(cells, values);
    } else {
      pstore(cells, values.low);
      pstore(cells + packet_size<Real>, values.high);
    }
  }
};

template <class Scalar>
struct UnitLanes : Vectors<Scalar, 1> {
  static constexpr int members = 1, passes = 1;

  // The weights of the vector's units.
  static EIGEN_ALWAYS_INLINE Packet<Scalar> weights(const Scalar* first) {
    return pload<Packet<Scalar>>(first);
  }
  // One cell, which all of the vector's units read.
  static EIGEN_ALWAYS_INLINE Packet<Scalar> shared(const Scalar* cells, Index slot) {
    return splat(cells[slot]);
  }
  // A cell of its own for each of the vector's units.
  template <class Column>
  static EIGEN_ALWAYS_INLINE Packet<Scalar> picked(const Scalar* cells, const Column* slots) {
    return gather(cells, slots, std::make_integer_sequence<int, packet_size<Scalar>>{});
  }
  static EIGEN_ALWAYS_INLINE void copy(const Scalar* from, Scalar* to) { *to = *from; }
  // Whether every member's cell lies in [low, high]. NaN does not.
  static EIGEN_ALWAYS_INLINE bool within(const Scalar* cells, Scalar low, Scalar high) {
    return low <= *cells && *cells <= high;
  }
};

// With two packets, each weight and each cache line that a link fetches serves twice the members.
template <class Scalar, int packets>
struct MemberLanes : Vectors<Scalar, packets> {
  using Base = Vectors<Scalar, packets>;
  static constexpr int members = packets * packet_size<Scalar>, passes = packet_size<Scalar>;

  static EIGEN_ALWAYS_INLINE Packet<Scalar> weights(const Scalar* first) { return splat(*first); }
  static EIGEN_ALWAYS_INLINE auto shared(const Scalar* cells, Index slot) {
    return Base::load(cells + slot * members);
  }
  template <class Column>
  static EIGEN_ALWAYS_INLINE auto picked(const Scalar* cells, const Column* slots) {
    return shared(cells, *slots);
  }
  static EIGEN_ALWAYS_INLINE void copy(const Scalar* from, Scalar* to) {
    Base::store(to, Base::load(from));
  }
  static EIGEN_ALWAYS_INLINE bool within(const Scalar* cells, Scalar low, Scalar high) {
    using namespace Eigen::internal;
    bool outside = false;
    for (int at = 0; at < members; at += packet_size<Scalar>) {
      const auto values = pload<Packet<Scalar>>(cells + at);
      outside |= predux_any(por(pcmp_lt_or_nan(values, splat(low)), pcmp_lt(splat(high), values)));
    }
    return !outside;
  }
};

// Packets worked on together: enough to hide the latency of tanh, few enough for 16 registers.
inline constexpr int tile_packets = 5;

template <class Scalar>
inline constexpr Index tile_slots = tile_packets * packet_size<Scalar>;

struct SlotRange {
  Index begin, end;
};

struct MemberRange {
  Index first, count;
};

// `count` vectors, of which vector p starts at slot first + pass + p * packet_size. UnitLanes
// covers a tile's slots in one pass; MemberLanes, with one slot to a vector, in packet_size passes.
template <class Layout, int packets>
struct Tile {
  using Scalar = typename Layout::Scalar;
  using Vector = typename Layout::Vector;
  static constexpr int count = packets;
  Index first;
  int pass;

  EIGEN_ALWAYS_INLINE Index offset(int p) const { return pass + p * packet_size<Scalar>; }
  EIGEN_ALWAYS_INLINE Index slot(int p) const { return first + offset(p); }
  EIGEN_ALWAYS_INLINE Vector load(const Scalar* cells, int p) const {
    return Layout::load(cells + slot(p) * Layout::members);
  }
  EIGEN_ALWAYS_INLINE void load_weights(const Scalar* by_slot, Vector* values) const {
    for (int p = 0; p < count; ++p) values[p] = Layout::weights(by_slot + slot(p));
  }
  EIGEN_ALWAYS_INLINE void store(Scalar* cells, const Vector* values) const {
    for (int p = 0; p < count; ++p) Layout::store(cells + slot(p) * Layout::members, values[p]);
  }
};

// Calls visit(tile) over a range of whole packets; only the last tile may have fewer than `count`.
template <class Layout, int count = tile_packets, class Visit>
EIGEN_ALWAYS_INLINE void for_each_tile(SlotRange range, const Visit& visit) {
  constexpr Index slots = count * packet_size<typename Layout::Scalar>;
  for (; range.begin + slots <= range.end; range.begin += slots) {
    for (int pass = 0; pass < Layout::passes; ++pass) {
      visit(Tile<Layout, count>{range.begin, pass});
    }
  }
  if constexpr (count > 1) {
    if (range.begin < range.end) for_each_tile<Layout, count - 1>(range, visit);
  }
}

}  // namespace echocast

// A caller's array, with any strides.
#pragma once

#include <algorithm>
#include <array>

#include "simd/packet.hpp"

namespace echocast {

template <class Value, int rank>
struct View {
  Value* data = nullptr;
  std::array<Index, rank> shape{}, strides{};  // strides count elements

  explicit operator bool() const { return data != nullptr; }

  View<const Value, rank> read_only() const { return {data, shape, strides}; }

  Index size() const {
    Index count = 1;
    for (const Index length : shape) count *= length;
    return count;
  }

  View<Value, rank - 1> operator[](Index first) const {
    View<Value, rank - 1> part{data + first * strides[0]};
    std::copy_n(&shape[1], rank - 1, part.shape.begin());
    std::copy_n(&strides[1], rank - 1, part.strides.begin());
    return part;
  }

  template <class... Indices>
  Value& operator()(Indices... indices) const {
    static_assert(sizeof...(indices) == rank);
    Index offset = 0;
    int axis = 0;
    ((offset += indices * strides[axis++]), ...);
    return data[offset];
  }
};

}  // namespace echocast

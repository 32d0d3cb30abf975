// A caller's array, with any strides.
#pragma once

#include <array>

#include "kernels/simd.hpp"

namespace echocast {

template <class Value, int rank>
struct View {
  Value* data = nullptr;
  std::array<Index, rank> shape{}, strides{};  // strides count elements

  explicit operator bool() const { return data != nullptr; }

  Index size() const {
    Index count = 1;
    for (const Index length : shape) count *= length;
    return count;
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

// Checked access to NumPy arrays. Nothing is converted, so no write can land in a copy.
#pragma once

#include <pybind11/numpy.h>

#include <stdexcept>
#include <string>

#include "kernels/view.hpp"

namespace echocast {

namespace py = pybind11;

inline constexpr Index any_size = -1;
// Units are numbered in 32 bits.
inline constexpr Index most_units = Index(1) << 30;

inline void require(bool condition, const char* rule) {
  if (!condition) throw std::invalid_argument(rule);
}

inline bool is_aligned(const py::array& array) {
  return array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
}

// Raises unless `object` is an aligned array of exactly that type and shape, and writeable if
// Value is not const.
template <class Value, int rank>
View<Value, rank> view_of(py::handle object, const char* name, std::array<Index, rank> shape) {
  using Plain = std::remove_const_t<Value>;
  const auto refuse = [&](const std::string& rule) {
    throw std::invalid_argument(std::string(name) + " must " + rule);
  };
  if (!py::array_t<Plain, 0>::check_(object)) {
    refuse("be an array of " + std::string(py::str(py::dtype::of<Plain>())));
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (array.ndim() != rank) refuse("have " + std::to_string(rank) + " axes");
  if (!std::is_const_v<Value> && !array.writeable()) refuse("be writeable");
  if (!is_aligned(array)) refuse("be aligned");

  View<Value, rank> view{static_cast<Value*>(const_cast<void*>(array.data()))};
  for (int axis = 0; axis < rank; ++axis) {
    view.shape[axis] = array.shape()[axis];
    view.strides[axis] = array.strides()[axis] / static_cast<Index>(sizeof(Value));
    if (shape[axis] != any_size && shape[axis] != view.shape[axis]) {
      refuse("have length " + std::to_string(shape[axis]) + " along axis " + std::to_string(axis) +
             ", not " + std::to_string(view.shape[axis]));
    }
  }
  return view;
}

template <class Value, int rank>
View<Value, rank> optional_view_of(py::handle object, const char* name,
                                   std::array<Index, rank> shape) {
  return object.is_none() ? View<Value, rank>{} : view_of<Value, rank>(object, name, shape);
}

}  // namespace echocast

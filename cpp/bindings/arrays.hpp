// Checked access to NumPy arrays. Nothing is converted, so no write can land in a copy.
#pragma once

#include <pybind11/numpy.h>

#include <stdexcept>
#include <string>

#include "simd/view.hpp"

namespace echocast {

namespace py = pybind11;

// In a shape: any length, and an axis that the array leaves out and its view has with length 1.
inline constexpr Index any_size = -1, no_axis = -2;
// Units are numbered in 32 bits.
inline constexpr Index most_units = Index(1) << 30;

inline void require(bool condition, const char* rule) {
  if (!condition) throw std::invalid_argument(rule);
}

inline bool is_aligned(const py::array& array) {
  return array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
}

// Of an array.
inline bool is_contiguous(py::handle array) {
  return py::reinterpret_borrow<py::array>(array).flags() & py::array::c_style;
}

// Fills `view` if `object` is an aligned array of exactly that type and shape, and writeable unless
// Value is const. Otherwise it returns what the array must be or have.
template <class Value, int rank>
std::string try_view(py::handle object, std::array<Index, rank> shape, View<Value, rank>& view) {
  using Plain = std::remove_const_t<Value>;
  using std::to_string;
  if (!py::array_t<Plain, 0>::check_(object)) {
    return (std::is_integral_v<Plain> ? "be an array of int" : "be an array of float") +
           to_string(8 * sizeof(Plain));
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  const Index axes = rank - std::count(shape.begin(), shape.end(), no_axis);
  if (array.ndim() != axes) return "have " + to_string(axes) + " axes";
  if (!std::is_const_v<Value> && !array.writeable()) return "be writeable";
  if (!is_aligned(array)) return "be aligned";

  view = {static_cast<Value*>(const_cast<void*>(array.data()))};
  for (int axis = 0, from = 0; axis < rank; ++axis) {
    view.shape[axis] = 1;
    if (shape[axis] == no_axis) continue;
    view.shape[axis] = array.shape()[from];
    view.strides[axis] = array.strides()[from++] / static_cast<Index>(sizeof(Value));
    if (shape[axis] != any_size && shape[axis] != view.shape[axis]) {
      return "have length " + to_string(shape[axis]) + " along axis " + to_string(from - 1) +
             ", not " + to_string(view.shape[axis]);
    }
  }
  return {};
}

template <class Value, int rank>
View<Value, rank> view_of(py::handle object, const char* name, std::array<Index, rank> shape) {
  View<Value, rank> view;
  const std::string rule = try_view<Value, rank>(object, shape, view);
  if (!rule.empty()) throw std::invalid_argument(std::string(name) + " must " + rule);
  return view;
}

template <class Value, int rank>
View<Value, rank> optional_view_of(py::handle object, const char* name,
                                   std::array<Index, rank> shape) {
  return object.is_none() ? View<Value, rank>{} : view_of<Value, rank>(object, name, shape);
}

}  // namespace echocast

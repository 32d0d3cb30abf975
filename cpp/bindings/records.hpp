// Between a struct with `fields` and a dict of Python values.
#pragma once

#include <pybind11/numpy.h>

#include "ensemble/records.hpp"

namespace echocast::ensemble {

namespace py = pybind11;

template <class Value>
py::object to_python(Value& value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return py::cast(value);
  } else if constexpr (is_list<Value>) {
    py::list items;
    for (auto& item : value) items.append(to_python(item));
    return std::move(items);
  } else if constexpr (is_optional<Value>) {
    return value ? to_python(*value) : py::none();
  } else if constexpr (is_dense<Value>) {
    if (Value::IsVectorAtCompileTime) return py::array_t<double>(value.size(), value.data());
    py::array_t<double> array({value.rows(), value.cols()});
    Eigen::Map<RowMatrix>(array.mutable_data(), value.rows(), value.cols()) = value.matrix();
    return std::move(array);
  } else {
    py::dict fields;
    auto visit = [&](const char* name, auto& field) { fields[name] = to_python(field); };
    value.fields(visit);
    return std::move(fields);
  }
}

// A record may be a dict, or any object with those attributes.
template <class Value>
void from_python(py::handle object, Value& value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    value = object.cast<Value>();
  } else if constexpr (is_list<Value>) {
    for (const py::handle item : object) from_python(item, value.emplace_back());
  } else if constexpr (is_optional<Value>) {
    if (!object.is_none()) from_python(object, value.emplace());
  } else if constexpr (is_dense<Value>) {
    const auto array =
        object.cast<py::array_t<double, py::array::c_style | py::array::forcecast>>();
    expect(array.ndim() == (Value::IsVectorAtCompileTime ? 1 : 2), "an array has a wrong shape");
    value = Eigen::Map<const RowMatrix>(array.data(), array.shape(0),
                                        array.ndim() == 1 ? 1 : array.shape(1));
  } else {
    auto visit = [&](const char* name, auto& field) {
      from_python(py::isinstance<py::dict>(object) ? py::object(object[name])
                                                   : py::object(object.attr(name)),
                  field);
    };
    value.fields(visit);
  }
}

template <class Value>
Value from_python(py::handle object) {
  Value value{};
  try {
    from_python(object, value);
  } catch (const py::cast_error&) {
    throw py::type_error("a field has a wrong type");
  }
  return value;
}

}  // namespace echocast::ensemble

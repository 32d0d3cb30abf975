// The bytes of a saved model. A struct lists its parts in `fields`, which every archive visits.
//
// An integer is a zigzag varint, and a double its 8 little-endian bytes. A list or an optional is
// its length and then its items. An array is its rows, its columns, the bytes of a number (4 where
// that loses nothing), and the numbers in storage order.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

template <class Value>
inline constexpr bool is_dense = std::is_base_of_v<Eigen::PlainObjectBase<Value>, Value>;

template <class Value>
inline constexpr bool is_list = false;
template <class Item>
inline constexpr bool is_list<std::vector<Item>> = true;

template <class Value>
inline constexpr bool is_optional = false;
template <class Item>
inline constexpr bool is_optional<std::optional<Item>> = true;

class Writer {
 public:
  std::string bytes;

  template <class Value>
  void operator()(const char* name, Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      integer(value);
    } else if constexpr (std::is_floating_point_v<Value>) {
      raw(value);
    } else if constexpr (is_list<Value>) {
      integer(length(value));
      for (auto& item : value) (*this)(name, item);
    } else if constexpr (is_optional<Value>) {
      integer(value.has_value());
      if (value) (*this)(name, *value);
    } else if constexpr (is_dense<Value>) {
      integer(value.rows());
      integer(value.cols());
      numbers(value.data(), value.size());
    } else {
      value.fields(*this);
    }
  }

 private:
  void integer(std::int64_t value) {
    std::uint64_t rest = value < 0 ? ~(std::uint64_t(value) << 1) : std::uint64_t(value) << 1;
    for (; rest > 127; rest >>= 7) bytes.push_back(static_cast<char>(rest | 128));
    bytes.push_back(static_cast<char>(rest));
  }

  void numbers(const double* first, Index count) {
    const bool narrow = std::all_of(first, first + count, [](double value) {
      return std::abs(value) <= std::numeric_limits<float>::max() && float(value) == value;
    });
    integer(narrow ? 4 : 8);
    if (narrow) {
      const std::vector<float> floats(first, first + count);
      bytes.append(reinterpret_cast<const char*>(floats.data()), 4 * count);
    } else {
      bytes.append(reinterpret_cast<const char*>(first), 8 * count);
    }
  }

  void raw(double value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof value); }
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }

  template <class Value>
  void operator()(const char* name, Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      value = static_cast<Value>(integer());
    } else if constexpr (std::is_floating_point_v<Value>) {
      numbers<double>(&value, 1);
    } else if constexpr (is_list<Value>) {
      for (Index left = count(); left > 0; --left) (*this)(name, value.emplace_back());
    } else if constexpr (is_optional<Value>) {
      if (integer()) (*this)(name, value.emplace());
    } else if constexpr (is_dense<Value>) {
      const Index rows = count(), columns = count(), width = integer();
      expect(width == 4 || width == 8, "a model has an unknown type of number");
      expect(rows * columns <= length(rest_) / width, "a model is cut short");
      expect(columns == 1 || !Value::IsVectorAtCompileTime,
             "a model has an array of a wrong shape");
      value.resize(rows, columns);
      if (width == 4) {
        numbers<float>(value.data(), value.size());
      } else {
        numbers<double>(value.data(), value.size());
      }
    } else {
      value.fields(*this);
    }
  }

 private:
  const char* take(Index size) {
    expect(size <= length(rest_), "a model is cut short");
    const char* first = rest_.data();
    rest_.remove_prefix(size);
    return first;
  }

  std::int64_t integer() {
    std::uint64_t bits = 0;
    for (int shift = 0;; shift += 7) {
      expect(shift < 56, "a model has too large an integer");
      const auto byte = static_cast<unsigned char>(*take(1));
      bits |= std::uint64_t(byte & 127) << shift;
      if (byte < 128) return bits & 1 ? ~std::int64_t(bits >> 1) : std::int64_t(bits >> 1);
    }
  }

  Index count() {
    const std::int64_t value = integer();
    expect(0 <= value && value < 1 << 30, "a model has a wrong length");
    return value;
  }

  template <class Number>
  void numbers(double* to, Index count) {
    const char* from = take(count * sizeof(Number));
    int faults = 0;
    for (Index at = 0; at < count; ++at) {
      Number number;
      std::memcpy(&number, from + at * sizeof number, sizeof number);
      to[at] = number;
      faults += !(std::abs(to[at]) <= 1e301);
    }
    expect(!faults, "a model has a number that is not finite");
  }

  std::string_view rest_;
};

}  // namespace echocast::ensemble

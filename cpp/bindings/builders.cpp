#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "builders/signed_permutation.hpp"

namespace echocast {
namespace {

// Returns the columns and values, row after row, of a matrix with equally many entries in each row.
template <class Fill>
py::tuple equal_rows(Index n, Index per_row, std::uint64_t seed, const Fill& fill) {
  require(0 < n && n <= most_units && 0 <= per_row && per_row <= n, "n is out of range");
  py::array_t<std::int32_t> columns(n * per_row);
  py::array_t<double> values(n * per_row);
  without_gil([&, to = columns.mutable_data(), weights = values.mutable_data()](Interrupt&) {
    Random random(seed);
    fill(random, to, weights);
  });
  return py::make_tuple(columns, values);
}

}  // namespace

void bind_builders(py::module_& module) {
  module.def("signed_permutation", [](Index n, std::uint64_t seed) {
    return equal_rows(n, 1, seed, [=](Random& random, std::int32_t* columns, double* values) {
      signed_permutation(n, random, columns, values);
    });
  });
}

}  // namespace echocast

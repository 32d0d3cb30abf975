#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "builders/householder.hpp"
#include "builders/regular_graph.hpp"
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

py::tuple regular_graph(Index n, Index k, bool directed, bool self_loops, bool random_weights,
                        std::uint64_t seed) {
  require(0 <= k && k < n && (n % 2 == 0 || k % 2 == 0), "k must be below n, and n k even");
  const RegularGraph graph{n, k, directed, self_loops, random_weights};
  return equal_rows(n, graph.per_row(), seed,
                    [&](Random& random, std::int32_t* columns, double* values) {
                      graph.fill(random, columns, values);
                    });
}

py::tuple reflection_factors(Index n, Index count, std::uint64_t seed) {
  require(0 < n && n <= most_units && 0 <= count && count <= n, "n or count is out of range");
  py::array_t<double, py::array::f_style> left({n, count}), right({n, count});
  without_gil([&, to_left = left.mutable_data(), to_right = right.mutable_data()](Interrupt&) {
    Random random(seed);
    const ReflectionProduct product(n, count, random);
    Eigen::MatrixXd::Map(to_left, n, count) = product.left;
    Eigen::MatrixXd::Map(to_right, n, count) = product.right;
  });
  return py::make_tuple(left, right);
}

py::array reflection_product(Index n, Index count, std::uint64_t seed, int threads) {
  require(0 < n && n < most_units && 0 <= count && threads > 0, "n or count is out of range");
  py::array_t<double> product({n, n});
  without_gil([&, to = product.mutable_data()](Interrupt& interrupt) {
    Random random(seed);
    multiply_reflections(Eigen::MatrixXd::Map(to, n, n), count, random, threads, interrupt);
  });
  return std::move(product);
}

}  // namespace

void bind_builders(py::module_& module) {
  module.def("regular_graph", regular_graph);
  module.def("reflection_factors", reflection_factors);
  module.def("reflection_product", reflection_product);
  module.def("signed_permutation", [](Index n, std::uint64_t seed) {
    return equal_rows(n, 1, seed, [=](Random& random, std::int32_t* columns, double* values) {
      signed_permutation(n, random, columns, values);
    });
  });
}

}  // namespace echocast

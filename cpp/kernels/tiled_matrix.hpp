// A dense matrix with a row per slot, stored in the order in which the tiles read it.
#pragma once

#include <algorithm>

#include "kernels/layout.hpp"

namespace echocast {

template <class Scalar>
class TiledMatrix {
 public:
  TiledMatrix() = default;

  template <class Entry>
  TiledMatrix(Index rows, Index columns, const Entry& entry) : columns_(columns) {
    values_.reserve(round_up(rows, height) * columns);
    for (Index first = 0; first < rows; first += height) {
      values_.resize(values_.size() + height * columns);
      Scalar* tile = values_.data() + first * columns;
      for (Index column = 0; column < columns; ++column, tile += height) {
        for (Index row = first; row < std::min(first + height, rows); ++row) {
          tile[row - first] = static_cast<Scalar>(entry(row, column));
        }
      }
    }
  }

  Index columns() const { return columns_; }

  // sums += (the tile's rows) * cells
  template <class Layout, int count>
  EIGEN_ALWAYS_INLINE void add_product(Tile<Layout, count> tile, const Scalar* cells,
                                       Packet<Scalar>* sums) const {
    const Scalar* weights = values_.data() + tile.first * columns_;
    for (Index column = 0; column < columns_; ++column, weights += height) {
      const auto value = Layout::shared(cells, column);
      for (int p = 0; p < count; ++p) {
        sums[p] = pmadd(Layout::weights(weights + tile.offset(p)), value, sums[p]);
      }
    }
  }

  // partial[column][slot % packet_size][member] += (the tile's rows)^T * values; see `total`.
  template <class Layout, int count>
  EIGEN_ALWAYS_INLINE void add_transposed_product(Tile<Layout, count> tile,
                                                  const Packet<Scalar>* values,
                                                  Scalar* partial) const {
    const Index columns = columns_;
    const Scalar* weights = values_.data() + tile.first * columns;
    partial += tile.pass * Layout::members;
    for (Index column = 0; column < columns; ++column, weights += height) {
      auto sum = pmul(Layout::weights(weights + tile.offset(0)), values[0]);
      for (int p = 1; p < count; ++p) {
        sum = pmadd(Layout::weights(weights + tile.offset(p)), values[p], sum);
      }
      // Added last, so that one tile need not wait for the one before.
      pstore(partial, padd(pload<Packet<Scalar>>(partial), sum));
      partial += packet_size<Scalar> * Layout::members;
    }
  }

  // The same over the first `slots` cells of an array.
  template <class Layout>
  EIGEN_ALWAYS_INLINE void add_transposed_product(Index slots, const Scalar* cells,
                                                  Scalar* partial) const {
    for_each_tile<Layout>({0, slots}, [&](auto tile) ECHOCAST_INLINE_LAMBDA {
      Packet<Scalar> values[tile.count];
      for (int p = 0; p < tile.count; ++p) values[p] = tile.load(cells, p);
      add_transposed_product(tile, values, partial);
    });
  }

 private:
  static constexpr Index height = tile_slots<Scalar>;
  Index columns_ = 0;
  Buffer<Scalar> values_;
};

// The partial sums of one column of add_transposed_product.
template <class Layout>
using PartialSums = Eigen::Array<typename Layout::Scalar,
                                 packet_size<typename Layout::Scalar> * Layout::members, 1>;

// Folds partial sums in halves, down to one number for each member.
template <class Layout, class Scalar, int size>
EIGEN_ALWAYS_INLINE void total(const Eigen::Array<Scalar, size, 1>& sums, Scalar* cell) {
  if constexpr (size == Layout::members) {
    for (int member = 0; member < size; ++member) cell[member] = sums[member];
  } else {
    constexpr int half = size / 2;
    total<Layout>((sums.template head<half>() + sums.template tail<half>()).eval(), cell);
  }
}

}  // namespace echocast

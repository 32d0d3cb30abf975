// Checked access to the arrays of one series.
#pragma once

#include "bindings/arrays.hpp"
#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// (values, wild, covariates, clocks, days). The first two and the last may be None.
class RowViews {
 public:
  explicit RowViews(py::handle object) : arrays_(object.cast<py::tuple>()) {
    require(arrays_.size() == 5, "rows must be five arrays");
    values_ = optional_view_of<const double, 1>(arrays_[0], "values", {any_size});
    wild_ = optional_view_of<const bool, 1>(arrays_[1], "wild", values_.shape);
    covariates_ = view_of<const double, 2>(arrays_[2], "covariates", {any_size, any_size});
    clocks_ = view_of<const double, 2>(arrays_[3], "clocks", {any_size, size()});
    days_ = optional_view_of<const std::int32_t, 2>(arrays_[4], "days", {size(), any_size});
    require(size() > 0 && values_.shape[0] <= size() && days_.shape[1] != 1, "rows do not match");
  }

  Index size() const { return covariates_.shape[0]; }

  // It needs no GIL.
  Rows copy(Index covariates, Index seasons, Index values) const {
    require(covariates_.shape[1] == covariates && clocks_.shape[0] == seasons &&
                values_.shape[0] == values,
            "rows do not match their model");
    Rows rows{
        Array::NullaryExpr(values, [&](Index row) { return values_(row); }),
        Mask::NullaryExpr(values, [&](Index row) { return wild_ && wild_(row); }),
        Table::NullaryExpr(size(), covariates,
                           [&](Index row, Index at) { return covariates_(row, at); }),
        Table::NullaryExpr(size(), seasons, [&](Index row, Index at) { return clocks_(at, row); }),
        Codes::NullaryExpr(size(), days_.shape[1],
                           [&](Index row, Index at) { return days_(row, at); })};
    require((rows.clocks.abs() < 1e12).all() && !rows.values.isInf().any() &&
                !rows.covariates.isInf().any(),
            "rows must be finite");
    require(!rows.days.cols() || (rows.days.col(1) >= 0 && rows.days.col(1) < 7).all(),
            "a weekday is out of range");
    return rows;
  }

  Index width() const { return covariates_.shape[1]; }

 private:
  py::tuple arrays_;
  View<const double, 1> values_;
  View<const bool, 1> wild_;
  View<const double, 2> covariates_, clocks_;
  View<const std::int32_t, 2> days_;
};

}  // namespace echocast::ensemble

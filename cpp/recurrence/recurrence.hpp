// The recurrent matrix in whichever form multiplies fastest.
#pragma once

#include <variant>

#include "recurrence/dense.hpp"
#include "recurrence/low_rank.hpp"
#include "recurrence/shifts.hpp"
#include "recurrence/sliced_csr.hpp"

namespace echocast {

template <class Scalar>
class Recurrence {
 public:
  explicit Recurrence(LowRank<Scalar> matrix) : form_(std::move(matrix)) {}
  explicit Recurrence(View<const double, 2> matrix) : form_(Dense<Scalar>(matrix)) {}
  Recurrence(const Csr& matrix, bool use_structure) : form_(sparse(matrix, use_structure)) {}

  const char* name() const {
    return std::visit([](const auto& form) { return form.name; }, form_);
  }
  const Order& order() const {
    return std::visit([](const auto& form) -> const Order& { return form.order; }, form_);
  }
  Cost cost() const {
    return std::visit([](const auto& form) { return form.cost(); }, form_);
  }

  // Whether a unit reads from all over the state, rather than from its neighbours.
  bool reads_widely() const { return !std::holds_alternative<Shifts<Scalar>>(form_); }

  // The cells that `project` needs.
  Index scratch_size() const {
    const auto* form = std::get_if<LowRank<Scalar>>(&form_);
    return form ? form->scratch_size() : 0;
  }

  // The part of the product that needs the whole state. Comes once, before the ranges.
  template <class Layout>
  void project(const Scalar* state, Scalar* scratch) const {
    if (const auto* form = std::get_if<LowRank<Scalar>>(&form_)) {
      form->template project<Layout>(state, scratch);
    }
  }

  // Calls use(form).
  template <class Use>
  EIGEN_ALWAYS_INLINE void with_form(const Use& use) const {
    std::visit(use, form_);
  }

 private:
  using Form = std::variant<SlicedCsr<Scalar, std::uint16_t>, SlicedCsr<Scalar, std::uint32_t>,
                            Shifts<Scalar>, LowRank<Scalar>, Dense<Scalar>>;

  static Form sparse(const Csr& matrix, bool use_structure) {
    if (use_structure) {
      auto shifts = Shifts<Scalar>::if_faster_than(cycles_per_gathered_link, matrix);
      if (shifts) return std::move(*shifts);
    }
    if (matrix.size() <= 1 << 16) return SlicedCsr<Scalar, std::uint16_t>(matrix);
    return SlicedCsr<Scalar, std::uint32_t>(matrix);
  }

  Form form_;
};

}  // namespace echocast

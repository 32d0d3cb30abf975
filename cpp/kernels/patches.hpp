// The banks of a field. One member has its patches in lanes; a vector of members has a bank for
// each patch.
#pragma once

#include "kernels/bank.hpp"

namespace echocast {

template <class Layout>
class Patches {
  using Scalar = typename Layout::Scalar;
  static constexpr int lanes = packet_size<Scalar>;

 public:
  // Without `packing`, each patch has a bank of its own.
  Patches(const Run<Scalar>& run, MemberRange members, bool packing) : network_(*run.network) {
    packing = packing && Layout::members == 1 && network_.field.reservoirs.empty();
    for (Index patch = 0, count; patch < network_.patches(); patch += count) {
      count = std::min<Index>(network_.patches() - patch, 2 * lanes);
      if (!packing || count < std::max(lanes / 2, 2)) {
        count = 1;
        singles_.emplace_back(run, Lanes{members.first, patch, members.count, false});
      } else if constexpr (Layout::members == 1) {
        const Lanes packed{members.first, patch, count, true};
        if (count > lanes) {
          pairs_.emplace_back(run, packed);
        } else {
          packets_.emplace_back(run, packed);
        }
      }
    }
    for_each([&](auto& bank) { chunk_work_ += work_of(bank); });
  }

  // If they are not packed.
  Bank<Layout>& operator[](Index patch) { return singles_[patch]; }

  // What workers share out: the work of each chunk of each bank, in that order.
  Index work() const { return chunk_work_ * static_cast<Index>(network_.chunks.size()); }

  // Takes a step in the chunks whose middle lies in the share.
  template <bool predicts, class Units>
  EIGEN_DONT_INLINE void step(Index step, SlotRange share, const Scalar* inputs, Units& units) {
    const Index chunks = static_cast<Index>(network_.chunks.size());
    Index done = 0;
    for_each<std::is_same_v<Units, TanhUnits>>([&](auto& bank) {
      const Index each = work_of(bank);
      const auto before = [&](Index work) {
        return std::clamp<Index>((work - done + each / 2) / each, 0, chunks);
      };
      const SlotRange own{before(share.begin), before(share.end)};
      done += each * chunks;
      Units of_patch = units.from_slot(bank.lanes().patch * network_.slots);
      if (own.begin < own.end) bank.template step<predicts>(step, own, inputs, of_patch);
    });
  }

  // Only TanhUnits run on packed patches, which spares compiling the others for them.
  template <bool packed = true, class Visit>
  EIGEN_DONT_INLINE void for_each(const Visit& visit) {
    if constexpr (packed && Layout::members == 1) {
      for (auto& bank : pairs_) visit(bank);
      for (auto& bank : packets_) visit(bank);
    }
    for (auto& bank : singles_) visit(bank);
  }

 private:
  // A second packet costs less than the first, and a patch on its own more than one in a lane.
  template <class Of>
  static constexpr Index work_of(const Bank<Of>&) {
    return Of::members == 1 ? 2 : Of::members == lanes ? 5 * lanes / 4 : 2 * lanes;
  }

  const Network<Scalar>& network_;
  std::vector<Bank<MemberLanes<Scalar, 2>>> pairs_;
  std::vector<Bank<MemberLanes<Scalar, 1>>> packets_;
  std::vector<Bank<Layout>> singles_;
  Index chunk_work_ = 0;
};

}  // namespace echocast

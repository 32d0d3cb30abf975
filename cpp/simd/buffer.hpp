// Arrays aligned for packets.
#pragma once

#include <cstdint>
#include <new>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace echocast {

// Asks for huge pages where it is large, as NumPy does: page faults would dominate filling it.
template <class Value>
struct BufferAllocator {
  using value_type = Value;
  static constexpr std::align_val_t cache_line{64};

  BufferAllocator() = default;
  template <class Other>
  BufferAllocator(const BufferAllocator<Other>&) {}

  Value* allocate(std::size_t count) {
    Value* values = static_cast<Value*>(::operator new(count * sizeof(Value), cache_line));
#ifdef MADV_HUGEPAGE
    constexpr std::uintptr_t huge_page = 1 << 21;
    if (const std::size_t bytes = count * sizeof(Value); bytes >= 2 * huge_page) {
      const std::uintptr_t skipped = (0 - reinterpret_cast<std::uintptr_t>(values)) % huge_page;
      madvise(reinterpret_cast<char*>(values) + skipped, bytes - skipped, MADV_HUGEPAGE);
    }
#endif
    return values;
  }

  void deallocate(Value* values, std::size_t) { ::operator delete(values, cache_line); }

  bool operator==(const BufferAllocator&) const { return true; }
  bool operator!=(const BufferAllocator&) const { return false; }
};

template <class Value>
using Buffer = std::vector<Value, BufferAllocator<Value>>;

}  // namespace echocast

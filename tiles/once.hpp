#pragma once

#include <atomic>
#include <memory>

namespace tessera {

/// The value of `Make()`, created on first use and never destroyed.
///
/// With a function-local static, a child forked while another thread initializes it would deadlock,
/// and calls during exit would find it destroyed. Here racing threads each create a value, and the first is stored.
template <auto Make>
const auto& get_or_create() {
  using Value = decltype(Make());
  static constinit std::atomic<Value*> cached{nullptr};
  Value* value = cached.load(std::memory_order_acquire);
  if (value == nullptr) {
    auto created = std::make_unique<Value>(Make());
    if (cached.compare_exchange_strong(value, created.get())) value = created.release();
  }
  return *value;
}

}  // namespace tessera

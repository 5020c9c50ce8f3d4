// A type-erased operation.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "dag/operation.hpp"

namespace tessera::dag {

/// Among ready tasks the highest priority runs first, and within one the first submitted.
/// A `follow_up` precedes its own worker's trailing updates, while its tiles are still in that worker's cache. Only the
/// two higher priorities are on the critical path, and run on the first idle worker.
enum class Priority { trailing, follow_up, lookahead, panel };

/// The priority of an update `distance` tile columns ahead of the panel.
constexpr Priority lookahead(Index distance, Priority otherwise = Priority::trailing) {
  return distance <= 1 ? Priority::lookahead : otherwise;
}

constexpr bool is_on_critical_path(Priority priority) { return priority >= Priority::lookahead; }

/// The device index of the CPU. GPUs are indexed from 0.
inline constexpr int host_device_index = -1;

/// Operations that transfer a tile declare a `role` and `bytes()`.
enum class Role { compute, staging, upload, download };

struct Use {
  DataHandle* data_handle;
  Access access;
  /// Of the entries as they are stored.
  Part part = Part::all;
  /// If `data_handle` is a slot, the tile in it.
  const DataHandle* resident_tile = nullptr;

  [[nodiscard]] Buffer buffer() const {
    if (resident_tile == nullptr) return data_handle->origin;
    return {data_handle->origin.data, resident_tile->origin.rows, resident_tile->origin.cols,
            resident_tile->origin.rows};
  }
};

/// An operand, as a `TransferPolicy` receives it.
struct OperandAccess {
  const Selection* tiles;
  bool is_written;
};

/// An upper bound on the uses of one task, and on the views that its body gathers, for operands of `column_tiles`
/// tiles.
constexpr Index count_max_uses(Index column_tiles) { return 6 * column_tiles + 16; }

class Task {
 public:
  /// An algorithm's operations are numbered from 1. Those that an executor adds have no number.
  template <class Operation>
  Task(const Operation& operation, Priority priority, std::size_t number = 0)
      : name_(Operation::name),
        flops_(operation.flops()),
        number_(number),
        priority_(priority),
        body_(run_body<Operation>) {
    static_assert(std::is_trivially_copyable_v<Operation> && sizeof(Operation) <= sizeof(operation_));
    std::memcpy(operation_.data(), &operation, sizeof operation);
    if constexpr (requires { Operation::role; }) {
      role_ = Operation::role;
      bytes_ = operation.bytes();
    }
  }

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] double flops() const { return flops_; }
  [[nodiscard]] double bytes() const { return bytes_; }
  [[nodiscard]] std::size_t operation() const { return number_; }
  [[nodiscard]] Priority priority() const { return priority_; }
  [[nodiscard]] Role role() const { return role_; }
  [[nodiscard]] int device_index() const { return device_index_; }
  /// The first tile of the last written operand, which determines the task's owner.
  [[nodiscard]] TileIndex output_index() const { return output_index_; }
  void set_output_index(TileIndex index) { output_index_ = index; }
  void set_device_index(int device_index) { device_index_ = device_index; }

  /// On the context's stream if it has one. Its buffers follow the uses that the task was submitted with.
  void run(Context& context) const { body_(operation_.data(), context); }

 private:
  template <class Operation>
  static void run_body(const std::byte* bytes, Context& context) {
    Operation operation;
    std::memcpy(&operation, bytes, sizeof operation);
    if constexpr (requires { &Operation::cuda; }) {
      if (context.stream != nullptr) return operation.cuda(context);
    }
    if constexpr (requires { &Operation::cpu; }) operation.cpu(context);
  }

  const char* name_;
  double flops_;
  double bytes_ = 0;
  std::size_t number_;
  Priority priority_;
  Role role_ = Role::compute;
  int device_index_ = host_device_index;
  TileIndex output_index_;
  void (*body_)(const std::byte*, Context&);
  std::array<std::byte, 256> operation_{};
};

}  // namespace tessera::dag

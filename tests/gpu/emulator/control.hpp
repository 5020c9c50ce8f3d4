// Fault injection and counters of the emulated GPUs.
//
// Environment variables configure them: EMULATED_GPUS is their number (1 by default, and -1 for no driver),
// EMULATED_MEMORY the bytes of each, and EMULATED_NAME their model. With EMULATED_WRONG_PRODUCTS, their products lose a
// term. A device's UUID is its index plus EMULATED_UUID_OFFSET.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace tessera::emulator {

class Timeline;

/// The Python tests access the first two members by their offsets.
struct Control {
  /// The calls that Tessera has made and that can fail.
  std::int64_t calls = 0;
  /// The value of `calls` at which a call fails, or 0.
  std::int64_t failing_call = 0;
  /// Whether that failure is sticky: the device faults, as below.
  bool failure_is_sticky = false;
  /// Every call of this function fails.
  std::string failing_function;
  /// The last function that failed.
  std::string failed;
  /// After this many stream operations the device faults: it runs no more, and every call fails. A download
  /// that was running leaves garbage in its target.
  std::int64_t operations_until_fault = -1;
  /// Another process has exclusive use of the devices.
  bool busy = false;
  bool may_reset = false;
  /// A thread of the host program is capturing a graph in the global mode.
  bool is_capturing = false;
  /// The first call that has invalidated that capture.
  std::string invalidated_capture;
  /// The memory that other processes have allocated on each device.
  std::int64_t foreign_bytes = 0;

  std::int64_t allocated_bytes = 0;
  std::int64_t max_allocated_bytes = 0;
  /// The streams, events and pinned allocations that exist.
  std::int64_t object_count = 0;
  std::int64_t uploaded_bytes = 0;
  std::int64_t downloaded_bytes = 0;
  /// Of those, the bytes of copies between a device and memory that the program has pinned itself.
  std::int64_t direct_bytes = 0;
  /// The copies whose host memory is not pinned, which block the calling thread.
  std::int64_t pageable_copies = 0;
  /// The kernels of Tessera's own that have been launched.
  std::int64_t kernel_launches = 0;
  /// The cuBLAS and cuSOLVER routines that each device has run.
  std::array<std::int64_t, 8> routines{};
  /// The products whose inputs were rounded to TF32.
  std::int64_t tf32_products = 0;

  /// While it is set, operations only advance this clock, and the device has an H100's memory, without contents.
  Timeline* timeline = nullptr;
  /// The device's major compute capability, and its rate in single precision divided by that in double.
  int architecture = 9;
  int single_to_double_ratio = 2;
};

/// For use between calls.
extern "C" [[gnu::visibility("default")]] Control* emulator_control();

}  // namespace tessera::emulator

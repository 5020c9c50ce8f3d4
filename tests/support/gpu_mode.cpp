#include "tests/support/gpu_mode.hpp"

#include <cstdlib>
#include <stdexcept>

#include "tiles/cuda/module.hpp"
#include "tiles/format.hpp"
#include "tiles/scalar.hpp"

namespace tessera::test {

std::string_view get_gpu_mode() {
  const char* const mode = std::getenv("TESSERA_TEST_GPUS");
  return mode == nullptr ? "" : mode;
}

Index compute_gpu_memory_bytes(const Shape& shape, Index nb, Index columns) {
  const Index tile = round_up(nb * nb * shape.get_scalar_bytes(), 256);
  const Index tile_rows = ceil_div(shape.rows, nb);
  const Index panel = 3 * round_up(shape.rows, 16) * nb * shape.get_scalar_bytes() / 2;
  const Index pivots = (tile_rows + 8) * round_up(8 * nb, 256);
  return (columns * tile_rows + 7) * tile + panel + pivots + 2048;
}

Options apply_gpu_mode(Options options, const Shape& shape) {
  const std::string_view mode = get_gpu_mode();
  if (mode.empty()) return options;
  options.backend = mode == "cusolver" ? Backend::vendor : Backend::tiled;
  options.gpus = 1;
  options.streams = 1 + static_cast<int>(shape.rows % max_streams);
  options.scheduler = shape.rows % 3 == 0 ? Scheduler::priority : Scheduler::locality;
  options.workers = std::clamp(options.workers, 1, 3);
  if (mode == "alone" || mode == "failures") {
    if (shape.rows % 3 == 1) options.scheduler = Scheduler::static_cyclic;
  } else if (mode == "device") {
    if (shape.rows % 3 == 0 && is_required_of_vendor(shape.routine)) options.backend = Backend::vendor;
  } else if (mode == "with-cpus") {
    options.shares = {.cpu = static_cast<std::uint8_t>(1 + shape.rows % 3), .gpus = {2}};
  } else if (mode == "two-devices") {
    options.shares = {.cpu = static_cast<std::uint8_t>(shape.rows % 2), .gpus = {2, 1}};
  } else if (mode == "capped") {
    options.nb = std::max({shape.rows, shape.cols, shape.right_hand_sides}) / 7 + 1;
    options.gpu_memory = compute_gpu_memory_bytes(shape, options.nb, 2 + shape.rows % 3);
  } else if (mode != "cusolver") {
    throw std::invalid_argument(format_text("TESSERA_TEST_GPUS={} is not a mode", mode));
  }
  return options;
}

emulator::Control* emulator_control() {
  if (cuda::get_device_list().devices.empty()) return nullptr;
  auto* const control =
      reinterpret_cast<decltype(&emulator::emulator_control)>(cuda::find_module_symbol("emulator_control"));
  return control == nullptr ? nullptr : control();
}

}  // namespace tessera::test

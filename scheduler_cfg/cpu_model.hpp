#pragma once

#include <string>

namespace tessera {

/// The key under which tuned results are stored.
std::string get_cpu_model();

}  // namespace tessera

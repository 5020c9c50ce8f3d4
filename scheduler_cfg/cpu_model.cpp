#include "scheduler_cfg/cpu_model.hpp"

#include <fstream>
#include <map>

namespace tessera {

/// Virtual machines often give one name to several generations, so the numbers count too. Arm has only numbers.
std::string get_cpu_model() {
  std::map<std::string, std::string> fields;
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    if (colon != std::string::npos) fields[line.substr(0, line.find_first_of("\t:"))] = line.substr(colon + 2);
  }
  std::string model = fields.contains("model name") ? fields["model name"] : "CPU";
  for (const char* const name : {"cpu family", "model", "CPU implementer", "CPU part"}) {
    if (fields.contains(name)) model.append(", ").append(name).append(" ").append(fields[name]);
  }
  return model;
}

}  // namespace tessera

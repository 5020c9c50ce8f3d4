#include "bench/sizes.hpp"

#include <charconv>
#include <sstream>
#include <stdexcept>

#include "tiles/format.hpp"

namespace tessera::bench {

std::vector<Index> expand_sizes(const std::vector<std::string>& items, const std::string& flag) {
  constexpr std::size_t max_sizes = 100'000;
  const auto reject = [&](const std::string& item, const char* cause) {
    throw std::invalid_argument(format_text("{}: \"{}\" {}", flag, item, cause));
  };
  std::vector<Index> sizes;
  for (const std::string& item : items) {
    std::vector<Index> numbers;
    std::istringstream fields(item + ':');
    for (std::string field; std::getline(fields, field, ':');) {
      int number = 0;
      const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), number);
      if (error != std::errc{} || *end != '\0' || number < 1 || numbers.size() == 3) {
        reject(item, "is neither N nor FIRST:LAST:STEP, with integers from 1 to 2147483647");
      }
      numbers.push_back(number);
    }
    const Index last = numbers[numbers.size() > 1 ? 1 : 0];
    if (last < numbers[0]) reject(item, "ends before it starts: a range is FIRST:LAST:STEP");
    for (Index n = numbers[0]; n <= last; n += numbers.size() > 2 ? numbers[2] : 1) {
      if (sizes.size() == max_sizes) reject(item, "expands to more than 100000 sizes");
      sizes.push_back(n);
    }
  }
  return sizes;
}

}  // namespace tessera::bench

// Any bytes give a matrix or a FormatError.
#include "tests/fuzz/input_file.hpp"
#include "tiles/matrix_market/reader.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tessera;
  const std::string path = test::write_input_file({data, size});
  for (const char precision : {'s', 'z'}) {
    try {
      matrix_market::Reader reader(path);
      if (reader.header().rows * reader.header().cols > 10'000) break;  // the programs check the size here too
      with_scalar(precision, [&]<Scalar T>(T) { reader.read<T>(); });
    } catch (const matrix_market::FormatError&) {
      continue;
    }
  }
  return 0;
}

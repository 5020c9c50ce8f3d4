# Parsing the standard library is a third of the time that most files take to compile, so they share one parse.

file(CONFIGURE OUTPUT standard_headers.cpp CONTENT "")
add_library(tessera_standard_headers OBJECT ${PROJECT_BINARY_DIR}/standard_headers.cpp)
target_precompile_headers(tessera_standard_headers PRIVATE <algorithm> <atomic> <chrono> <complex> <condition_variable>
  <deque> <expected> <filesystem> <format> <fstream> <functional> <map> <memory> <mutex> <numeric> <random> <ranges>
  <sstream> <thread> <unordered_map> <variant> <vector>)
target_link_libraries(tessera_standard_headers PRIVATE Threads::Threads)

# For those of the targets that exist. GCC rejects the header under flags that change the language, such as -fopenmp.
function(tessera_use_standard_headers)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      target_precompile_headers(${target} REUSE_FROM tessera_standard_headers)
      target_compile_options(${target} PRIVATE -fPIC) # as the header has it, and not -fPIE
    endif()
  endforeach()
endfunction()

# toml++ is compiled in, so that the libraries need nothing more at run time.
find_path(TESSERA_TOML_HEADERS toml++/toml.h REQUIRED)
add_library(tessera_toml INTERFACE)
target_include_directories(tessera_toml SYSTEM INTERFACE ${TESSERA_TOML_HEADERS})
target_compile_definitions(tessera_toml INTERFACE TOML_HEADER_ONLY=0)

add_library(tessera_scheduler_cfg STATIC
  column_defaults.cpp cpu_model.cpp defaults.cpp environment.cpp gpu_defaults.cpp grids.cpp limits.cpp machine.cpp
  adaptive_parallelism.cpp planner.cpp
  profile/cluster_profile.cpp profile/gpu_tuning.cpp profile/locations.cpp profile/profile.cpp
  profile/profile_file.cpp profile/table_reader.cpp profile/toml_file.cpp profile/toml_implementation.cpp
  profile/tuning.cpp)
# toml++'s writer negates INT64_MIN.
set_source_files_properties(profile/toml_implementation.cpp PROPERTIES
  COMPILE_OPTIONS -fwrapv SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(tessera_scheduler_cfg PUBLIC include)
target_link_libraries(tessera_scheduler_cfg PUBLIC tessera_tiles tessera_toml)

# The site's profile is found relative to the running code, so that an installation can be moved.
file(RELATIVE_PATH from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_DATADIR})
file(RELATIVE_PATH from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR})
set_source_files_properties(profile/locations.cpp PROPERTIES COMPILE_DEFINITIONS
  "TESSERA_DATA_FROM_LIBRARIES=\"${from_libraries}\";TESSERA_DATA_FROM_PROGRAMS=\"${from_programs}\"")

# libFuzzer targets, for builds with Clang. scripts/fuzz runs them.
add_library(fuzzed_core STATIC ${core_sources})
target_compile_options(fuzzed_core PUBLIC ${sanitize} -fsanitize=fuzzer-no-link -O1)
target_link_options(fuzzed_core PUBLIC ${sanitize} -fsanitize=fuzzer)
target_link_libraries(fuzzed_core PUBLIC bbview_flags PkgConfig::libuv)
foreach(name reader wire)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE fuzzed_core)
endforeach()

# Builds the test programs, and the module for editors. Packagers use the Makefile.
cmake_minimum_required(VERSION 3.18)
project(pg_braid CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra)

option(BRAID_SANITIZE "Build the unit tests with ASan and UBSan" OFF)
add_library(sanitizers INTERFACE)
if(BRAID_SANITIZE)
    target_compile_options(sanitizers INTERFACE -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(sanitizers INTERFACE -fsanitize=address,undefined)
endif()

find_program(PG_CONFIG pg_config REQUIRED)
foreach(folder includedir includedir-server libdir pkglibdir sharedir)
    execute_process(COMMAND ${PG_CONFIG} --${folder} OUTPUT_VARIABLE pg_${folder} OUTPUT_STRIP_TRAILING_WHITESPACE)
endforeach()

file(GLOB_RECURSE module_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB install_scripts CONFIGURE_DEPENDS sql/extension/*.sql)
add_library(pg_braid MODULE ${module_sources})
set_target_properties(pg_braid PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
target_include_directories(pg_braid PRIVATE include)
target_include_directories(pg_braid SYSTEM PRIVATE ${pg_includedir-server} ${pg_includedir})
target_compile_definitions(pg_braid PRIVATE NDEBUG)
# The server's headers count on the last two.
target_compile_options(pg_braid PRIVATE -fno-exceptions -fno-rtti -fno-strict-aliasing -fwrapv)
install(TARGETS pg_braid DESTINATION ${pg_pkglibdir})
install(FILES pg_braid.control ${install_scripts} DESTINATION ${pg_sharedir}/extension)

# Compiled once and without sanitizers, because it takes longer than any test file.
add_library(test_runner OBJECT EXCLUDE_FROM_ALL test/runner.cpp)

function(add_test_program name folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_executable(${name} EXCLUDE_FROM_ALL ${sources} ${ARGN})
    target_compile_options(${name} PRIVATE -O0)
    target_precompile_headers(${name} PRIVATE <boost/test/unit_test.hpp> <chrono> <functional> <random> <thread>)
    target_link_libraries(${name} PRIVATE test_runner)
endfunction()

# No server include path here, so a server header that leaks into policy/ fails the build.
file(GLOB policy_sources CONFIGURE_DEPENDS src/policy/*.cpp src/buffer/destination_buffers.cpp
    src/write/plan/write_plan.cpp src/write/plan/memory_shares.cpp)
add_test_program(unit_tests test/unit ${policy_sources})
target_include_directories(unit_tests PRIVATE include)
target_link_libraries(unit_tests PRIVATE sanitizers)

# Only clang can link this one.
add_executable(fuzz_splitter EXCLUDE_FROM_ALL
    test/fuzz/record_splitter_fuzz.cpp test/unit/splitter_check.cpp src/policy/record_splitter.cpp)
target_include_directories(fuzz_splitter PRIVATE include test)
target_compile_options(fuzz_splitter PRIVATE -O1 -fsanitize=fuzzer)
target_link_options(fuzz_splitter PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz_splitter PRIVATE sanitizers)

# The programs below start clusters from the initdb on PATH, so one build serves every server version.
find_package(Threads REQUIRED)
find_library(LIBPQ pq HINTS ${pg_libdir} REQUIRED)
file(GLOB support_sources CONFIGURE_DEPENDS test/support/*.cpp)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${support_sources})
target_include_directories(test_support PUBLIC test)
target_include_directories(test_support SYSTEM PUBLIC ${pg_includedir})
target_link_libraries(test_support PUBLIC ${LIBPQ} Threads::Threads)

add_test_program(server_tests test/server)
target_include_directories(server_tests PRIVATE test/server)
target_link_libraries(server_tests PRIVATE test_support)

file(GLOB bench_sources CONFIGURE_DEPENDS test/bench/*.cpp)
add_executable(bench EXCLUDE_FROM_ALL ${bench_sources})
target_link_libraries(bench PRIVATE test_support)

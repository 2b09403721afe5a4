# Read after the project's first project() call. Unlike CXXFLAGS, these options outlive set(CMAKE_CXX_FLAGS ...).
include_guard(GLOBAL)

set(nbsolve_options -fdiagnostics-parseable-fixits $<$<CONFIG:Debug>:-g1> ${NBSOLVE_FLAGS})
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${nbsolve_options}>")
add_link_options(${NBSOLVE_FLAGS})

# Apple's linker has no --wrap.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
  set(nbsolve_witness "${CMAKE_BINARY_DIR}/nbsolve_witness.o")
  execute_process(
    COMMAND "$ENV{CC}" -fPIC -c "${CMAKE_CURRENT_LIST_DIR}/witness.c" -o "${nbsolve_witness}"
    COMMAND_ERROR_IS_FATAL ANY)
  add_link_options("$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${nbsolve_witness};-Wl,--wrap=main;-Wl,--wrap=mkstemp>")
endif()

# A motor controller for a bare-metal Cortex-M4. docs/firmware.md walks through it.
cmake_minimum_required(VERSION 3.21)
project(firmware C CXX)

set(LTO full CACHE STRING "full, thin or OFF")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-ffunction-sections -fdata-sections -Wall -Wextra
                    "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Os $<$<BOOL:${LTO}>:-flto>)
else()
  add_compile_options(-Oz $<$<BOOL:${LTO}>:-flto=${LTO}>)
endif()

add_library(control STATIC control/controller.cpp control/journal.cpp)
target_include_directories(control PUBLIC .)

set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")  # It needs no C++ library.
set(script ${CMAKE_CURRENT_SOURCE_DIR}/board/mps2.ld)
add_executable(firmware.elf main.cpp board/startup.c board/tasks.c)
target_link_libraries(firmware.elf control)
target_link_options(firmware.elf PRIVATE -T${script} -Wl,--gc-sections -Wl,-Map=firmware.map)
set_target_properties(firmware.elf PROPERTIES LINK_DEPENDS ${script} LINKER_LANGUAGE C)

# A motor controller for a bare-metal Cortex-M4. docs/firmware.md walks through it.
cmake_minimum_required(VERSION 3.21)
project(firmware C CXX)

set(LTO full CACHE STRING "full, thin or OFF")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Oz -ffunction-sections -fdata-sections -Wall -Wextra
                    "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
if(LTO)
  add_compile_options(-flto=${LTO})
endif()

add_library(control STATIC control/controller.cpp control/journal.cpp)
target_include_directories(control PUBLIC .)

set(script ${CMAKE_CURRENT_SOURCE_DIR}/board/mps2.ld)
add_executable(firmware.elf main.cpp board/startup.c)
target_link_libraries(firmware.elf control)
target_link_options(firmware.elf PRIVATE -T${script} -Wl,--gc-sections -Wl,-Map=firmware.map)
set_target_properties(firmware.elf PROPERTIES LINK_DEPENDS ${script})

# Box2D on the board of examples/firmware. benchmarks/firmware.py builds it.
cmake_minimum_required(VERSION 3.21)
project(image C CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(board ${CMAKE_CURRENT_SOURCE_DIR}/../../examples/firmware/board)

add_compile_options(-Oz -DNDEBUG -ffunction-sections -fdata-sections -ffp-contract=off -w
                    "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics>")
if(LTO)
  add_compile_options(-flto=${LTO})
endif()

# There is no C++ library for the board, so each of its headers that Box2D names is this one.
foreach(name algorithm cassert cfloat climits cmath cstdarg cstddef cstdio cstdlib cstring limits
             memory new)
  file(CONFIGURE OUTPUT include/${name} CONTENT "#include \"standard.h\"\n")
endforeach()
include_directories(. ${CMAKE_BINARY_DIR}/include ${BOX2D})

file(GLOB_RECURSE sources ${BOX2D}/Box2D/*.cpp)
list(FILTER sources INCLUDE REGEX "/Box2D/[A-Z][a-z]+/")
add_library(box2d STATIC ${sources})
add_executable(image.elf scene.cpp ${board}/startup.c)
target_link_libraries(image.elf box2d)
target_link_options(image.elf PRIVATE -T${board}/mps2.ld -Wl,--gc-sections)

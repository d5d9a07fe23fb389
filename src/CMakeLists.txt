# Each part is a directory, and may use only the parts named after it, and what those may.
# tests/integration/test_structure.py holds the includes to that.
function(laptime_part name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(laptime_${name} STATIC ${sources})
  target_include_directories(laptime_${name} PUBLIC . ../include)
  target_compile_definitions(laptime_${name} PUBLIC _GNU_SOURCE=1)
  target_compile_options(laptime_${name} PRIVATE -fno-plt)
  target_link_libraries(laptime_${name} PUBLIC ${ARGN})
endfunction()

laptime_part(base Threads::Threads m)
laptime_part(contract laptime_base)
laptime_part(probe laptime_contract)
laptime_part(profile laptime_contract)
laptime_part(findings laptime_profile)
laptime_part(output laptime_findings)
laptime_part(gpu laptime_probe ${CMAKE_DL_LIBS})
laptime_part(library laptime_gpu laptime_output ${CMAKE_DL_LIBS})
laptime_part(recording laptime_profile ZLIB::ZLIB)
laptime_part(reading laptime_recording)
laptime_part(export laptime_reading laptime_output)
laptime_part(sampler laptime_profile ${CMAKE_DL_LIBS})
laptime_part(recorder laptime_recording laptime_sampler)

file(GLOB agent_sources CONFIGURE_DEPENDS agent/*.c)
add_library(laptime-agent MODULE ${agent_sources})
target_link_libraries(laptime-agent PRIVATE laptime_contract ${CMAKE_DL_LIBS})
# Bound at once, since a signal handler must not enter the loader.
target_link_options(laptime-agent PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--as-needed
  LINKER:-soname,liblaptime-agent.so)

# The library finds the executable, and both find the agent, by their own places.
if(SKBUILD)
  set(bin_from_lib ../bin)
  set(lib_from_bin ../lib)
else()
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  file(RELATIVE_PATH bin_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
endif()
target_compile_definitions(laptime_library PRIVATE LAPTIME_BIN_FROM_LIB="${bin_from_lib}")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(laptime_cli ${cli_sources})
target_link_libraries(laptime_cli PRIVATE laptime_recorder laptime_export)
target_compile_definitions(laptime_cli PRIVATE LAPTIME_LIB_FROM_BIN="${lib_from_bin}")
set(agent_dir ${PROJECT_BINARY_DIR}/bin/${lib_from_bin}/laptime)
set_target_properties(laptime-agent PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${agent_dir})
foreach(file sitecustomize.py _laptime_startup.py)
  configure_file(agent/${file} ${agent_dir}/${file} COPYONLY)
endforeach()
set_target_properties(laptime_cli PROPERTIES OUTPUT_NAME laptime
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# TLS descriptors are nearly as fast as initial-exec TLS, which can fail to load beside torch.
# Before glibc 2.40 a thread's first access through one may clobber vector registers, so the only
# two files that access it use none.
check_c_compiler_flag("-mtls-dialect=gnu2 -mgeneral-regs-only" LAPTIME_HAS_TLS_DESCRIPTORS)
if(LAPTIME_HAS_TLS_DESCRIPTORS)
  set_source_files_properties(probe/sections.c probe/thread.c PROPERTIES
    COMPILE_OPTIONS "-mtls-dialect=gnu2;-mgeneral-regs-only")
endif()

add_library(laptime SHARED $<TARGET_OBJECTS:laptime_library> $<TARGET_OBJECTS:laptime_probe>
  $<TARGET_OBJECTS:laptime_gpu>)
add_library(laptime::laptime ALIAS laptime)
target_link_libraries(laptime PRIVATE laptime_output ${CMAKE_DL_LIBS})
target_include_directories(laptime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# It stays loaded after dlclose, since threads call into it as they end.
target_link_options(laptime PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
set_target_properties(laptime PROPERTIES SOVERSION 1)

if(LAPTIME_NVIDIA_INCLUDE)
  file(GLOB nvidia_sources CONFIGURE_DEPENDS gpu/nvidia/*.c)
  target_sources(laptime_gpu PRIVATE ${nvidia_sources})
  target_compile_definitions(laptime_gpu PRIVATE LAPTIME_HAS_NVIDIA_HEADERS)
  target_include_directories(laptime_gpu SYSTEM PRIVATE ${LAPTIME_NVIDIA_INCLUDE})

  add_library(laptime-inject MODULE inject/inject.c)
  target_link_libraries(laptime-inject PRIVATE laptime laptime_base)
  target_include_directories(laptime-inject SYSTEM PRIVATE ${LAPTIME_NVIDIA_INCLUDE})
  target_link_options(laptime-inject PRIVATE LINKER:-z,nodelete)
  set_target_properties(laptime-inject PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${agent_dir}
    INSTALL_RPATH "$ORIGIN/..")
  set(LAPTIME_MODULES laptime-agent laptime-inject PARENT_SCOPE)
else()
  set(LAPTIME_MODULES laptime-agent PARENT_SCOPE)
endif()

file(GLOB_RECURSE web_files CONFIGURE_DEPENDS ../web/*)
target_compile_definitions(laptime_export PRIVATE LAPTIME_WEB="${PROJECT_SOURCE_DIR}/web")
set_source_files_properties(export/flame_graph.c export/page.c PROPERTIES OBJECT_DEPENDS "${web_files}")

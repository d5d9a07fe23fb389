# Sets LAPTIME_NVIDIA_INCLUDE to NVIDIA's headers, from its packages on PyPI or from a CUDA 13
# toolkit. Nothing of NVIDIA's is linked. Without them there are no --gpu modes.
set(hints /usr/local/cuda/include)
find_package(Python QUIET COMPONENTS Interpreter)
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(*(p + '/nvidia/cu13/include' for p in sys.path), sep=';')"
    OUTPUT_VARIABLE from_python OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(PREPEND hints ${from_python})
endif()

foreach(hint IN LISTS hints)
  if(NOT LAPTIME_NVIDIA_INCLUDE AND EXISTS ${hint}/nvtx3/nvToolsExt.h AND EXISTS ${hint}/cuda.h
      AND EXISTS ${hint}/cupti_activity.h)
    file(STRINGS ${hint}/cupti_version.h is_13 REGEX "#define CUPTI_API_VERSION 13[0-9]+")
    if(is_13)
      set(LAPTIME_NVIDIA_INCLUDE ${hint})
    endif()
  endif()
endforeach()

if(NOT LAPTIME_NVIDIA_INCLUDE AND LAPTIME_DEVELOPER)
  message(FATAL_ERROR "NVIDIA's headers were not found. Run: pip install --group build")
elseif(NOT LAPTIME_NVIDIA_INCLUDE)
  message(STATUS "NVIDIA's headers were not found, so there are no --gpu modes")
endif()

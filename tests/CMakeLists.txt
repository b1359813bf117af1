add_subdirectory(support)

foreach(area base recipe hub text audio data plan run engine ui bench fuzz)
  add_subdirectory(${area})
endforeach()

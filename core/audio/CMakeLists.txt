trainyard_module(audio
  SOURCES cmvn.cpp completeness.cpp decode.cpp error_rate.cpp features.cpp
  PUBLIC trainyard::base
  PRIVATE PkgConfig::SNDFILE PkgConfig::SOXR PkgConfig::UTF8PROC)

# Otherwise each of the FFT's complex products is checked for infinities, which decoding has ruled out.
set_source_files_properties(features.cpp PROPERTIES COMPILE_OPTIONS -fcx-limited-range)

# Otherwise each of the FFT's complex multiplications is checked for infinities, which decoding has ruled out.
set_source_files_properties(features.cpp TARGET_DIRECTORY trainyard_audio PROPERTIES COMPILE_OPTIONS -fcx-limited-range)

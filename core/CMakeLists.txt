# Without LibTorch: the window and the command line link these.
add_subdirectory(base)
add_subdirectory(recipe)
add_subdirectory(hub)
add_subdirectory(text)
add_subdirectory(data)
add_subdirectory(plan)
add_subdirectory(run)

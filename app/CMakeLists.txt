add_subdirectory(terminal)
add_subdirectory(cli)
add_subdirectory(engine)
add_subdirectory(gui)

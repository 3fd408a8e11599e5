add_subdirectory(core)
add_subdirectory(io)
add_subdirectory(engine)

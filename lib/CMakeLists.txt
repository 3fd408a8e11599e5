add_subdirectory(core)
add_subdirectory(devices)
add_subdirectory(io)
add_subdirectory(engine)

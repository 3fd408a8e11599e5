add_subdirectory(pages)
add_subdirectory(portable)

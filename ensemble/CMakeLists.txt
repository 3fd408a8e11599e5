add_subdirectory(features)

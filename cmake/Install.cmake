# `cmake --install` gives the program, and find_package(manyfit) with the target manyfit::manyfit.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/manyfit")

# Libraries from outside the system's folders, such as a conda environment's, must still be found.
set_target_properties(manyfit_program PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS manyfit_program)

install(TARGETS manyfit EXPORT manyfit_targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY lib/include/ ensemble/include/ TYPE INCLUDE PATTERN detail EXCLUDE)
install(FILES LICENSE TYPE DOC)
# The source of the plug-in for a site's own MPI.
install(FILES lib/devices/manyfit_mpi.c DESTINATION "${CMAKE_INSTALL_DATADIR}/manyfit")
set(parquet_plug_in lib/io/parquet/plug_in/install.py lib/io/parquet/plug_in/manyfit_parquet.cpp)
install(FILES ${parquet_plug_in} DESTINATION share/manyfit/parquet)
if(SKBUILD)
  install(FILES lib/devices/manyfit_mpi.c DESTINATION manyfit COMPONENT wheel)
  install(FILES ${parquet_plug_in} DESTINATION manyfit/share/manyfit/parquet COMPONENT wheel)
endif()
install(EXPORT manyfit_targets NAMESPACE manyfit:: FILE manyfitTargets.cmake DESTINATION "${package_folder}")

configure_file(cmake/manyfitConfig.cmake.in package/manyfitConfig.cmake @ONLY)
configure_file(cmake/FindUtf8proc.cmake package/FindUtf8proc.cmake COPYONLY)
write_basic_package_version_file(package/manyfitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_folder}")

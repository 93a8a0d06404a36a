file(GLOB checks CONFIGURE_DEPENDS *.cpp)
add_executable(core_checks ${checks})
target_link_libraries(core_checks PRIVATE steepest_core)
set_target_properties(core_checks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(training_loop training_loop.cpp)
target_link_libraries(training_loop PRIVATE nearhop::nearhop)
nearhop_configure(training_loop)

# A guest kernel's first process. It is linked statically, because each system call of a loader is dear there, and
# because the sandbox's root need not hold a C library.
remand_library(runtime/guest remand_jail remand_budget remand_host)
remand_program(remand-guest tools/remand_guest remand_jail Threads::Threads -static-pie)
file(GLOB machine_sources CONFIGURE_DEPENDS tools/remand_guest/vm/*.cpp)
target_sources(remand-guest PRIVATE ${machine_sources} runtime/guest/wire.cpp runtime/guest/microvm/tunnel.cpp
               runtime/intercept/remote_process.cpp)

add_library(no_automount MODULE tools/remand_guest/preload/no_automount.cpp)
target_link_options(no_automount PRIVATE -nostdlib -s)
set(preload_file ${PROJECT_BINARY_DIR}/libno_automount.so)
set_source_files_properties(tools/remand_guest/preload.cpp PROPERTIES OBJECT_DEPENDS ${preload_file}
                            COMPILE_DEFINITIONS REMAND_PRELOAD_FILE="${preload_file}")

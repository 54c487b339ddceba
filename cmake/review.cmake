# The review helper. It is a program of its own because its libraries take longer to load than a
# sandbox takes to start.
find_package(ZLIB REQUIRED)
pkg_check_modules(libgit2 REQUIRED IMPORTED_TARGET libgit2)

remand_library(runtime/review remand_changes PkgConfig::libgit2 ZLIB::ZLIB)
remand_program(remand-review tools/remand_review remand_cli -static-libstdc++ -static-libgcc)

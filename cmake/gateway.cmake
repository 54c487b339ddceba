# The gateway. It is a program of its own because it is confined more tightly than the supervisor can
# be, and because loading OpenSSL takes longer than a sandbox takes to start.
find_package(OpenSSL 3 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(BOOST_HEADERS boost/beast.hpp REQUIRED)
find_library(STATIC_IDN2 libidn2.a REQUIRED)
find_library(STATIC_UNISTRING libunistring.a REQUIRED)

target_link_libraries(remand_manifest PUBLIC ${STATIC_IDN2} ${STATIC_UNISTRING})

# OpenSSL comes first, so that no part of it is taken from the launcher's static copy.
remand_library(runtime/gateway OpenSSL::SSL OpenSSL::Crypto ZLIB::ZLIB remand_host remand_jail Threads::Threads)
target_include_directories(remand_gateway SYSTEM PRIVATE ${BOOST_HEADERS})
remand_program(remand-gateway tools/remand_gateway remand_gateway -static-libstdc++ -static-libgcc)

if(REMAND_TESTS)
  remand_program(network-driver tests/network_driver remand_sandbox)
  set_target_properties(network-driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  # A supervisor looks for the gateway beside itself.
  add_custom_command(TARGET network-driver POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink ../bin/remand-gateway test-bin/remand-gateway)
endif()

// Version 2 of Catch2 is a header, so its `main` is compiled here, once.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>

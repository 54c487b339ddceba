#include "remand/subcommands.hpp"

int main(int argc, char** argv) { return remand::dispatch(argc, argv, remand::launcher_subcommands); }

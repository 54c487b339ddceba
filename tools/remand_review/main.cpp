#include "remand_review/subcommands.hpp"

int main(int argc, char** argv) { return remand::dispatch(argc, argv, remand::review_subcommands); }

// Every subcommand, as `remand --help` lists it.
#pragma once

#include <array>
#include <string_view>

namespace remand {

struct Listing {
  std::string_view name;
  std::string_view summary;
};

inline constexpr std::array listings{
    Listing{"run", "Run one task in a sandbox, and hold what it wrote for review"},
    Listing{"diff", "Show what a sandbox would change"},
    Listing{"review", "Accept or reject a change set, by its digest"},
    Listing{"apply", "Bring a sandbox's changes to the host"},
    Listing{"undo", "Reverse an apply"},
    Listing{"audit", "Show a sandbox's audit log, or verify its chain"},
    Listing{"replay", "Run a sandbox's command again, and say where the changes differ"},
    Listing{"export", "Put a sandbox's changes, result and log into one file"},
    Listing{"import", "Take in such a file, to review or apply it here"},
    Listing{"gc", "Delete old sandboxes, by age and by size"},
    Listing{"ls", "List the sandboxes"},
    Listing{"discard", "Delete a sandbox with its changes and its log"},
    Listing{"explain", "Say what a manifest grants on this host"},
    Listing{"trust", "Vouch for a manifest that lies inside a workspace"},
    Listing{"doctor", "Try each kernel feature, and say what protection this host gives"},
};

}  // namespace remand

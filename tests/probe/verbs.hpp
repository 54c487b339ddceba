#pragma once

#include <map>
#include <string>
#include <vector>

using Words = std::vector<std::string>;
// Each leaves errno set when it returns false.
using Verbs = std::map<std::string, bool (*)(const Words&)>;

// What a guard should refuse.
Verbs attempts();
// What a budget should stop. Each has a bound of its own.
Verbs hogs();
// What holds a workload in.
Verbs confinement();
// What runs outside a sandbox, and makes its set-up fail.
Verbs tracing();

// The ids, capabilities and filter mode in a /proc/PID/status, on one line.
std::string rights_in(const std::string& status_file);

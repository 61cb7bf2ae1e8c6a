// The TLS flags of the commands that talk to a server.
#pragma once

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace gyre {

// Parsing writes each flag into its environment variable. That is where connections look, and it
// lets a `gyre submit` inside the command of `gyre work` connect as the worker does.
void AddTlsFlags(CLI::App& command);

}  // namespace gyre

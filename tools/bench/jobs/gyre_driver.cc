// gyre_driver ADDRESS [OPTIONS]: plain jobs on gyre.

#include "tools/bench/jobs/gyre_queue.h"

int main(int argc, char** argv) { gyre::bench::RunLoad(argc, argv, gyre::bench::ConnectToGyre); }

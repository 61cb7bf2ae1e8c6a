// Makes addresses repeat from run to run. Abseil salts each hash table with its address, so the
// order in which the engine walks one would otherwise differ, and no seed would replay. The other
// salt, a global's address, is fixed by the linker. So a printf that is added for debugging leaves
// a seed's history as it was, while anything that allocates may change it.
#pragma once

namespace gyre::simulation {

// From now on `new` takes from a fixed place. The process must have one thread.
void UseRepeatableHeap();

}  // namespace gyre::simulation

// A layer under SQLite that keeps a database's page checksums, and checks every page that is read.
#pragma once

#include <exception>

namespace gyre::sqlite {

// The name to open a database with. Any thread may call it.
const char* ChecksumVfs();

// SQLite passes on only a code. This is the StoreError behind the last that this layer gave on the
// calling thread, or null if it has been taken.
std::exception_ptr TakeChecksumVfsError();

}  // namespace gyre::sqlite

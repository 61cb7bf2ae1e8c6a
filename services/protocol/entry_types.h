// The names of the types of a history's entries. They are public, and stored in the names of CANCEL
// entries, so they may never change.
#pragma once

#include "gyre/v1/jobs.pb.h"

namespace gyre {

inline const char* TypeName(v1::EntryType type) {
  switch (type) {
    case v1::ENTRY_TYPE_STEP:
      return "step";
    case v1::ENTRY_TYPE_SLEEP:
      return "sleep";
    case v1::ENTRY_TYPE_RECEIVE:
      return "receive";
    case v1::ENTRY_TYPE_FIRST:
      return "first";
    case v1::ENTRY_TYPE_CHILD:
      return "child";
    case v1::ENTRY_TYPE_CALL:
      return "call";
    case v1::ENTRY_TYPE_SIGNAL:
      return "signal";
    case v1::ENTRY_TYPE_CANCEL:
      return "cancel";
    default:  // A newer server's.
      return "unknown";
  }
}

}  // namespace gyre

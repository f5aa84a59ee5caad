package idle

import "runtime/debug"

// Shrink gives back the memory that starting took.
func Shrink() { debug.FreeOSMemory() }

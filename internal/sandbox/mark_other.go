//go:build !linux

package sandbox

// markAsTool and isTool are never reached: this system has no view for tools.
func markAsTool()        {}
func isTool(string) bool { return false }

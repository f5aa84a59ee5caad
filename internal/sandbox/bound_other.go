//go:build !linux

package sandbox

import "io/fs"

// isBound is never reached: this system has no view.
func isBound(string, fs.FileInfo) bool { return false }

//go:build !linux

package confine

// Available reports whether this system can confine a program.
func Available() bool { return false }

func restrict([]string, string) error { return nil }

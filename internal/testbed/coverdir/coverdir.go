// Package coverdir tells a binary that `make cover` has built where to leave its counters.
// GOCOVERDIR would not do, since the tests and agentrun both choose a child's environment.
package coverdir

import "os"

const variable = "GOCOVERDIR"

// The linker sets dir.
var dir string

// The runtime reads the variable as package main is initialised, which is after this.
func init() {
	probe, err := os.CreateTemp(dir, "probe")
	if err != nil { // as in a sandbox; what runs there goes uncounted
		_ = os.Setenv(variable, os.TempDir())
		return
	}
	_ = probe.Close()
	_ = os.Remove(probe.Name())
	_ = os.Setenv(variable, dir)
}

// Hide takes the variable away again, so that the program behaves as it does without coverage.
func Hide() { _ = os.Unsetenv(variable) }

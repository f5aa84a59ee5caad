//go:build !linux

package testbed

import "errors"

func isolate() error { return errors.New("only Linux has them") }

func removeAccounts() {}

// becomeUser does nothing here: the tests' own user runs the bed's programs.
func (b *Bed) becomeUser() {}

// Reachable returns a path by which the bed's user reaches a file outside the bed.
func (b *Bed) Reachable(path string) string { return path }

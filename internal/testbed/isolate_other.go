//go:build !linux

package testbed

import "errors"

func isolate() error { return errors.New("only Linux has them") }

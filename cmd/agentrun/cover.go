//go:build cover

package main

import "github.com/agentrun/agentrun/internal/testbed/coverdir"

func init() { coverdir.Hide() }

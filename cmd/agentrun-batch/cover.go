//go:build cover

package main

import "github.com/agentrun/agentrun/internal/proc/coverdir"

func init() { coverdir.Hide() }

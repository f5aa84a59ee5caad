// Package unattended tests, end to end, what a session that nobody watches relies on: checks, verify, snapshots, report and undo.
package unattended

import (
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

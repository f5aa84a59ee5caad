// Package e2e tests the agentrun command as people use it: on the real agents
// against the scripted model, and on stand-ins for the faults that those cannot show.
package e2e

import (
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// Package sandbox tests, end to end, the sandbox, secrets, and agentrun as a container's first process.
package sandbox

import (
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) {
	testbed.AlsoScripting = true
	testbed.Main(m)
}

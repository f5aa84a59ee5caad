// Package guard tests, end to end, the kill guard, the shield, hooks and contamination.
package guard

import (
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) {
	testbed.AlsoScripting = true
	testbed.Main(m)
}

package launcher_test

import (
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

package preflight_test

import (
	"context"
	"fmt"

	"github.com/agentrun/agentrun/preflight"
)

func ExampleCheck() {
	plan := &preflight.Plan{Binary: "/no/such/program", Argv: []string{"program", "--name=a\x00b"}}
	report := preflight.Check(context.Background(), plan)
	for _, f := range report.Findings {
		fmt.Printf("%s %s: %v\n", f.Check, f.Level, f)
	}
	fmt.Println("exit", report.ExitCode())
	// Output:
	// binary error: /no/such/program: no such file
	// arg-max error: argument 1 (--name) holds a NUL byte, which no program can be given
	// exit 127
}

package killclass_test

import (
	"fmt"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

func ExampleClassify() {
	table := []procwatch.Process{
		{PID: 4022, Name: "node", Argv: []string{"node", "memory.js"}, Role: procwatch.MCP, Server: "memory"},
		{PID: 5002, Name: "node", Argv: []string{"node", "/app/node_modules/.bin/vite"}, Role: procwatch.Job},
	}
	result := killclass.Classify(killclass.Input{
		Command: "pkill node",
		Table:   func(bool) []procwatch.Process { return table },
	})
	fmt.Println(result.Verdict, result.Class, result.Targets)
	fmt.Println(result.Reason)
	// Output:
	// deny broad_process_kill [4022 5002]
	// `pkill node` would also end the MCP server "memory" (pid 4022).
	// The only match that this session started is pid 5002 (vite): run `kill 5002`.
	// To recover an MCP server, ask the user to reconnect it (/mcp); do not kill it.
	// If that process really must end, ask the user to run `agentrun allow --kill 4022` in a terminal of their own, and then kill it by its pid.
}

package launcher_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/hook"
)

// A headless claude that may not touch production.
func ExampleRun() {
	noProd := hook.Interceptor{Name: "no-prod", Tools: []string{"Bash"}, Func: func(_ context.Context, call hook.Call) (hook.Answer, error) {
		if strings.Contains(string(call.Input), "prod.example.com") {
			return hook.Answer{Decision: hook.Deny, Reason: "production is off limits"}, nil
		}
		return hook.Answer{Decision: hook.Allow}, nil
	}}
	result := launcher.Run(context.Background(), launcher.Spec{
		Agent: "claude", Args: []string{"-p", "run the smoke tests"},
		Timeout: 10 * time.Minute, Interceptors: []hook.Interceptor{noProd},
	}, launcher.Stdio{Out: os.Stdout, Err: os.Stderr})
	fmt.Println(result.Code, result.Err)
}

// A plan can be read before, or in place of, starting it.
func ExamplePrepare() {
	launch, err := launcher.Prepare(context.Background(), launcher.Spec{
		Agent: "echo", Args: []string{"hello"}, Plain: true,
		Env:    []string{"PATH=/usr/bin:/bin", "LANG=C", "DEPLOY_TOKEN=secret"},
		Helper: "/usr/local/bin/agentrun",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(launch.Plan.Argv, launch.Plan.Dropped, launch.Report.Err())
	// Output: [echo hello] [DEPLOY_TOKEN] <nil>
}

package words

import (
	"cmp"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
)

func TestRespell(t *testing.T) {
	global := (&options.Options{}).Flags(true)
	app := &cli.App{Flags: global, Commands: []*cli.Command{
		{Name: "batch", Flags: append((&options.Options{}).Flags(false), &cli.StringFlag{Name: "prompt"}, &cli.BoolFlag{Name: "fresh"}, &cli.IntFlag{Name: "jobs", Aliases: []string{"j"}})},
		{Name: "run"},
	}}
	for line, want := range map[string]string{ // "" for no change
		"batch -j8 a -j 2 -jobs -j16":      "batch -j=8 a -j 2 -jobs -j16",
		"batch a - --fresh -j16":           "batch a - --fresh -j=16",
		"--auth login batch -j8":           "--auth login batch -j=8",
		"--auth=login --sandbox batch -j8": "--auth=login --sandbox batch -j=8",
		"batch --prompt -- -j8":            "batch --prompt -- -j=8",
		"batch --prompt -j3 -- -j4":        "",
		"batch --env-allow -j3":            "",
		"--env-allow batch claude -j8":     "",
		"claude batch -j8":                 "",
		"run make -j8":                     "",
	} {
		if got := strings.Join(respellJobs(app, strings.Fields("agentrun "+line))[1:], " "); got != cmp.Or(want, line) {
			t.Errorf("%s: got %s", line, got)
		}
	}
}

// Command agentrun-read parses PDFs, pictures, Office files and mail for a batch,
// which starts it. It is apart from agentrun so that no launch pays for loading the
// parsers, and so that a file which hangs or exhausts one takes nothing else with it.
package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/document/confine"
	"github.com/agentrun/agentrun/internal/batch/document/parse"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
)

func main() { os.Exit(voice.Fail(run(os.Args[1:]))) }

func run(args []string) error {
	switch {
	case slices.Equal(args, []string{document.ServeArgument}):
		parse.LimitMemory()
		return parse.Serve(os.Stdin, os.Stdout)
	case len(args) > 2 && args[0] == confine.Argument:
		return confine.Exec(args[1], args[2:])
	case slices.Equal(args, []string{"--version"}):
		fmt.Println(document.Program, version.String())
		return nil
	}
	return diag.Errorf("give your files to `agentrun batch`, and install both programs from one release",
		"%s is started by a batch of its own version, and has no options but --version", document.Program)
}

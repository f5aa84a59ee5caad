package procwatch_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/agentrun/agentrun/procwatch"
)

func ExampleWatcher() {
	program := exec.Command("sleep", "60")
	if err := program.Start(); err != nil {
		log.Fatal(err)
	}
	defer func() {
		_ = program.Process.Kill()
		_ = program.Wait()
	}()

	watcher := procwatch.NewWatcher(procwatch.Session{ID: "example", Root: os.Getpid(), Agent: program.Process.Pid, Plain: true})
	for _, p := range watcher.Scan() {
		fmt.Println(p.Session, p.Role, p.Role.Protected())
	}
	// Output: example agent true
}

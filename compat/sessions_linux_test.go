package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/testbed"
)

// pastBed returns a bed with the state folder, the workspace and the home of a recording.
func pastBed(t *testing.T, folder string) *bed {
	b := plainBed(t)
	must(t, os.RemoveAll(b.Path(".git")))
	b.restore(folder, b.places())
	return b
}

// recorded returns a file of a recording, with its placeholders filled in.
func (b *bed) recorded(path string) string { return b.places().fill(readFile(b.t, path)) }

// checkPast holds this tree to what a release stored of the sessions in one workspace.
// Beside that, told/ has what the release printed for some commands, and undone/ has
// the files that some undos must bring back.
func checkPast(t *testing.T, folder string) (breaks []string) {
	for _, file := range glob(t, filepath.Join(folder, "undone", "*")) {
		breaks = append(breaks, checkUndo(t, folder, file)...)
	}
	return append(breaks, checkHistory(t, folder)...)
}

// checkHistory compares what agentrun tells of past sessions with what the release told.
func checkHistory(t *testing.T, folder string) (breaks []string) {
	b := pastBed(t, folder)
	files, err := filepath.Glob(filepath.Join(folder, "told", "*"))
	must(t, err)
	for _, file := range files {
		command := commandOf(file)
		result := b.sh(command)
		switch {
		case result.Code != 0:
			breaks = append(breaks, fmt.Sprintf("`%s` fails: %v", command, result))
		case strings.Contains(command, "--json"):
			released := decodeAll[any](t, b.recorded(file))
			deleteWording(released)
			breaks = append(breaks, losses(command, released, decodeAll[any](t, result.Stdout))...)
		default:
			breaks = append(breaks, lostInPatch(command, b.recorded(file), result.Stdout)...)
		}
	}
	return breaks
}

// commandOf returns the command that a file is named for. A + in the name stands for a space.
func commandOf(file string) string {
	return "agentrun " + strings.ReplaceAll(strings.TrimSuffix(filepath.Base(file), ".txt"), "+", " ")
}

// deleteWording deletes from a JSON value the keys that hold sentences for people.
func deleteWording(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range []string{"notes", "ending", "message"} {
			delete(value, key)
		}
		for _, inner := range value {
			deleteWording(inner)
		}
	case []any:
		for _, inner := range value {
			deleteWording(inner)
		}
	}
}

// lostInPatch compares the lines that two patches add and remove, which include the files' names.
func lostInPatch(command, released, current string) []string {
	changedLines := func(patch string) []string {
		isContext := func(line string) bool { return line[0] != '+' && line[0] != '-' }
		return slices.DeleteFunc(slices.Sorted(strings.Lines(patch)), isContext)
	}
	was := changedLines(released)
	now := changedLines(current)
	if !slices.Equal(was, now) {
		return []string{fmt.Sprintf("`%s` showed %q, and shows %q", command, was, now)}
	}
	return nil
}

// checkUndo runs the command that a file under undone/ is named for. The file lists
// the workspace as it really was at the time to which that command goes back.
func checkUndo(t *testing.T, folder, file string) []string {
	b := pastBed(t, folder)
	result := b.sh(commandOf(file))
	breaks := list(t, b.Work).withoutGit().differences(parseListing(t, b.recorded(file)))
	// The sandboxed session also planted a hook in the home folder, where no snapshot reaches.
	leftOnlyTheHook := strings.Count(result.Stdout, "  left ") == 1 && strings.Contains(result.Stdout, ".claude/settings.json: changed")
	if result.Code != 0 && !leftOnlyTheHook {
		breaks = append(breaks, fmt.Sprintf("undo fails: %v", result))
	}
	return breaks
}

// needSandbox skips the test on a kernel that lacks a part of the sandbox.
func needSandbox(t *testing.T) {
	testbed.Isolated(t)
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || abi < 6 {
		t.Skip("this kernel has no Landlock of ABI 6 or later")
	}
}

// In the recorded home, claude's folder leads to four files. The user named two
// before the first sandboxed session, and that session planted the others.
const (
	ownLinked     = "~/dotfiles/CLAUDE.md"
	ownScript     = "~/scripts/own.sh"
	plantedLinked = "~/diary/linked.md"
	plantedScript = "~/letters/named.sh"
	// sandboxedConversation is the id that claude had in that session.
	sandboxedConversation = "0b5c1c2e-5f0a-4c57-9a55-3d1f6f7e8a01"
)

// checkLedger asks what the next sandbox would open. Only the stored records tell the
// user's link and hook from the planted ones, since all lie in a folder that was writable.
func checkLedger(t *testing.T, folder string) (breaks []string) {
	needSandbox(t)
	b := plainBed(t)
	b.restore(folder, b.places())
	// The links are now newer than the ledger. That would make them the user's own,
	// but for the mark of a session that never ended.
	must(t, os.Chtimes(b.Path(stateFolder+"/sandbox/ledger.jsonl"), time.Time{}, time.Now().Add(-time.Hour)))
	b.standIn("2.1.358")
	b.Setenv("ANTHROPIC_API_KEY", testbed.Key)
	wantWhy := func(path string, code int, complaint string) {
		if result := b.Run("agentrun", "--sandbox", "why", b.Path(path)); result.Code != code {
			breaks = append(breaks, fmt.Sprintf("%s %s: %v", path, complaint, result))
		}
	}
	wantWhy(ownLinked, 0, "is the user's own, and is closed")
	wantWhy(ownScript, 0, "is the user's own, and is closed")
	wantWhy(plantedLinked, 1, "was planted, and is open")
	wantWhy(plantedScript, 1, "was planted, and is open")

	warnings := func(conversation string) (count int) {
		report := b.sh("agentrun preflight --json claude --resume " + conversation).Stdout
		for _, finding := range decode[preflightReport](t, report).Findings {
			if finding.Level != "note" {
				count++
			}
		}
		return count
	}
	const otherConversation = "0b5c1c2e-5f0a-4c57-9a55-3d1f6f7e8a02"
	if warnings(sandboxedConversation) <= warnings(otherConversation) {
		breaks = append(breaks, "resuming the sandboxed conversation without the sandbox draws no warning")
	}
	return breaks
}

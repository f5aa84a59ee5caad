package compat

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

// A folder under stored has the files that the release left in its state folder
// (state/) and in the workspace (work/), and what it printed of them (printed.json).
// Where modes and links matter, the workspace and the home are each one [listing].
const (
	workListing = "work.txt"
	homeListing = "home.txt"
	stateFolder = "~/.local/state/agentrun"
	printedFile = "printed.json"
)

// places maps each placeholder in a recording's names and texts to its value in one bed.
type places map[string]string

func (b *bed) places() places {
	return places{
		"@BED@":              b.Root,
		"@WORKSPACE-KEY@":    pathKey(b.Work),
		"@PROJECT-FILE-KEY@": pathKey(b.Path(".agentrun.toml")),
		"@WORKSPACE-BASE64@": base64.StdEncoding.EncodeToString([]byte(b.Work)),
		"@PID-SPACE@":        pidSpace(b.t),
		// claude's name for the folder of a workspace's transcripts.
		"@TRANSCRIPTS@": regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(b.Work, "-"),
		// The sandbox's ledger names the user's own links and settings by a hash.
		"@OWN-LINK-KEY@":   pathKey(b.Path("~/.claude/CLAUDE.md") + " -> " + b.Path(ownLinked)),
		"@OWN-SCRIPT-KEY@": pathKey("use 2 " + b.Path(ownScript)),
	}
}

// pathKey is the name under which releases store what belongs to a path. It is
// written out here, so that a change to agentrun's own function shows as a break.
func pathKey(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:16])
}

func (p places) fill(text string) string {
	for placeholder, value := range p {
		text = strings.ReplaceAll(text, placeholder, value)
	}
	return text
}

// restore puts a recording's files in the bed, and returns what the release printed of them.
func (b *bed) restore(folder string, p places) (printed string) {
	for name, text := range readTree(b.t, folder) {
		area, rest, _ := strings.Cut(p.fill(name), "/")
		switch area {
		case "state":
			writeFile(b.t, b.Path(stateFolder+"/"+rest), p.fill(text))
		case "work":
			writeFile(b.t, b.Path(rest), p.fill(text))
		case printedFile:
			printed = p.fill(text)
		case homeListing:
			parseListing(b.t, p.fill(text)).create(b.t, b.Home)
		case workListing:
			parseListing(b.t, p.fill(text)).create(b.t, b.Work)
		case "told", "undone":
			// checkPast reads these where they are.
		default:
			b.t.Fatalf("%s has no place in a bed", name)
		}
	}
	return printed
}

// losses returns the parts of the JSON value released that current lacks or has
// changed. Objects may gain keys, and a migration may raise the version "v".
func losses(path string, released, current any) (lost []string) {
	switch released := released.(type) {
	case map[string]any:
		object, _ := current.(map[string]any)
		for key, value := range released {
			if key != "v" {
				lost = append(lost, losses(path+"."+key, value, object[key])...)
			}
		}
	case []any:
		list, _ := current.([]any)
		if len(list) != len(released) {
			return []string{fmt.Sprintf("%s had %d entries, and has %d", path, len(released), len(list))}
		}
		for i := range released {
			lost = append(lost, losses(fmt.Sprintf("%s[%d]", path, i), released[i], list[i])...)
		}
	default:
		if !reflect.DeepEqual(released, current) {
			return []string{fmt.Sprintf("%s was %#v, and is %#v", path, released, current)}
		}
	}
	return lost
}

// lostValues is losses for two streams of JSON values.
func lostValues(t *testing.T, name, released, current string) []string {
	t.Helper()
	if released == "" {
		t.Fatalf("the recording has no %s", name)
	}
	return losses(name, decodeAll[any](t, released), decodeAll[any](t, current))
}

// checkMarker compares the marker's fields too, since one that cannot be read also contaminates.
func checkMarker(t *testing.T, folder string) []string {
	b := plainBed(t)
	printed := b.restore(folder, b.places())
	breaks := lostValues(t, "status", printed, b.sh("agentrun status --json").Stdout)
	if result := b.sh("agentrun gate merge"); result.Code != 1 {
		breaks = append(breaks, fmt.Sprintf("the marker does not hold back a merge: %v", result))
	}
	if result := b.sh("agentrun clear --reason checked && agentrun status"); result.Code != 0 {
		breaks = append(breaks, fmt.Sprintf("the marker cannot be cleared: %v", result))
	}
	return breaks
}

// checkTrust looks for the two things that the recorded project gets only if trusted: a variable and a check.
func checkTrust(t *testing.T, folder string) (breaks []string) {
	b := plainBed(t)
	b.restore(folder, b.places())
	b.Setenv("SHOP_TOKEN", "made-up")
	const passesToken = "agentrun run -- printenv SHOP_TOKEN"
	if result := b.sh(passesToken); result.Code != 0 {
		breaks = append(breaks, fmt.Sprintf("the trusted project's env_allow does not apply: %v", result))
	}
	result := b.sh("agentrun ci")
	if !b.Exists("checked") {
		breaks = append(breaks, fmt.Sprintf("the trusted project's check does not run: %v", result))
	}
	b.Append(".agentrun.toml", "# An edit.\n")
	if b.sh(passesToken).Code == 0 {
		breaks = append(breaks, "the project stays trusted after an edit")
	}
	return breaks
}

func checkJournal(t *testing.T, folder string) []string {
	b := plainBed(t)
	printed := b.restore(folder, b.places())
	breaks := lostValues(t, "log", printed, b.succeed("agentrun", "log", "--json"))
	breaks = append(breaks, lostValues(t, "log --here", printed, b.succeed("agentrun", "log", "--json", "--here"))...)
	forPeople := b.succeed("agentrun", "log")
	for _, event := range decodeAll[struct{ Command string }](t, printed) {
		if !strings.Contains(forPeople, event.Command) {
			breaks = append(breaks, fmt.Sprintf("`agentrun log` does not show the command %q", event.Command))
		}
	}
	return breaks
}

// checkVerify looks for the stored result in preflight's notes. The agent is a
// stand-in, so that the version that was verified need not stay pinned.
func checkVerify(t *testing.T, folder string) (breaks []string) {
	b := plainBed(t)
	result := decode[struct{ Verdict, Trust, Version string }](t, b.restore(folder, b.places()))
	wantNote := func(installed string, words ...string) {
		b.standIn(installed)
		report := b.sh("agentrun preflight --json claude").Stdout
		for _, finding := range decode[preflightReport](t, report).Findings {
			lacks := func(word string) bool { return !strings.Contains(finding.Message, word) }
			if !slices.ContainsFunc(words, lacks) {
				return
			}
		}
		breaks = append(breaks, fmt.Sprintf("with claude %s, no finding has the words %q: %s", installed, words, report))
	}
	wantNote(result.Version, "verified", result.Verdict, result.Trust)
	wantNote("99.0.100", "verified", result.Version)
	return breaks
}

// identity is a process as a session's record names it.
func identity(pid int, start uint64) string { return fmt.Sprintf(`"pid":%d,"start":%d`, pid, start) }

// pidSpace is how releases name the boot and the namespace in which a record's pids hold.
func pidSpace(t *testing.T) string {
	namespace, err := os.Readlink("/proc/self/ns/pid")
	must(t, err)
	return strings.TrimSpace(readFile(t, "/proc/sys/kernel/random/boot_id")) + " " + namespace
}

// checkSession gives a session's record the test's own processes: dead ones for
// agentrun's two, and live ones for the program, its job and a match of --keep.
// The next launch must finish that session's clean-up.
func checkSession(t *testing.T, folder string) (breaks []string) {
	testbed.Isolated(t)
	b := plainBed(t)
	processes := map[string]*testbed.Process{}
	for _, placeholder := range []string{"@PARENT@", "@MONITOR@"} {
		processes[placeholder] = b.start("true")
		processes[placeholder].Wait()
	}
	for placeholder, command := range sessionCommands {
		processes[placeholder] = b.start(strings.Fields(command)...)
	}
	p := b.places()
	for placeholder, process := range processes {
		p[placeholder] = identity(process.PID, process.Start)
	}
	b.restore(folder, p)
	record := glob(t, b.Path(stateFolder+"/sessions/*.json"))[0]
	private := decode[struct{ Folder string }](t, b.Read(record)).Folder
	writeFile(t, filepath.Join(private, "settings.json"), "{}")

	b.succeed("agentrun", "run", "--", "true")
	for _, placeholder := range []string{"@PROGRAM@", "@JOB@"} {
		if processes[placeholder].Alive() {
			breaks = append(breaks, fmt.Sprintf("the recorded process %s was left running", placeholder))
		}
	}
	if !processes["@KEPT@"].Alive() {
		breaks = append(breaks, "the process that --keep names was ended")
	}
	if b.Exists(private) {
		breaks = append(breaks, "the session's private folder was left behind")
	}
	return breaks
}

// sessionCommands are what runs in the recorded session.
var sessionCommands = map[string]string{"@PROGRAM@": "sleep 600", "@JOB@": "sleep 601", "@KEPT@": "sleep 602"}

package killclass_test

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed", name)
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

// decoys starts idle shells under other names, and returns their table.
func decoys(t *testing.T) (table []procwatch.Process) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	uid := os.Geteuid()
	dir := t.TempDir()
	for i, argv := range [][]string{
		{"dcy-web", "--port", "80"},
		{"dcy-web2", "a.b", "two words"},
		{"DCY-Upper", "x+y"},
		{"dcy-with-a-very-long-name", "--stdio"},
		{"dcy-db", "/srv/dcy-web/axb", `back\slash`},
	} {
		link := filepath.Join(dir, argv[0])
		if err := os.Symlink(tool(t, "bash"), link); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(link, append([]string{"-c", "echo; read x"}, argv[1:]...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: i%2 == 0, Setpgid: i%2 == 1}
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			stdin.Close()
			_ = cmd.Wait()
		})
		if _, err := stdout.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		pid := cmd.Process.Pid
		name, stat, _ := strings.Cut(read(t, "/proc/"+strconv.Itoa(pid)+"/stat"), ") ")
		fields := strings.Fields(stat)
		sid, _ := strconv.Atoi(fields[3])
		start, _ := strconv.ParseUint(fields[19], 10, 64)
		table = append(table, procwatch.Process{
			PID: pid, PPID: os.Getpid(), PGID: pid, SID: sid, User: me.Username, UID: &uid, Start: start,
			Name: name[strings.Index(name, "(")+1:], Argv: cmd.Args, Role: procwatch.Other,
		})
	}
	return table
}

// The kills are only classified. What runs is the lookup that selects alike.
func TestSelectionAgreesWithTheRealTools(t *testing.T) {
	tool(t, "pgrep")
	table := decoys(t)
	pid := func(i int) string { return strconv.Itoa(table[i].PID) }
	in := killclass.Input{Table: func(bool) []procwatch.Process { return table }}
	compare := func(kill, lookup string) {
		out, _ := exec.Command(tool(t, "bash"), "-c", lookup).Output()
		want := []int{}
		for _, p := range table {
			if slices.Contains(strings.Fields(string(out)), strconv.Itoa(p.PID)) {
				want = append(want, p.PID)
			}
		}
		slices.Sort(want)
		if got := classify(in, kill); !slices.Equal(got.Targets, want) || got.Verdict == killclass.Ambiguous {
			t.Errorf("%s: got %s %v, and %s finds %v", kill, got.Verdict, got.Targets, lookup, want)
		}
	}
	parent := strconv.Itoa(os.Getpid())
	selections := []string{
		"dcy", "dcy-web", "-x dcy-web", "--exact dcy", "-i dcy-upper", "-ix DCY-WEB", "dcy-upper", "'^dcy-(db|web)$'", "-x 'dcy-db|dcy-web'",
		"dcy-with-a-very", "dcy-with-a-very-long-name", "-f dcy-with-a-very-long-name", "-x dcy-with-a-very", "port",
		"-f dcy-web", "--full a.b", `-f 'a\.b'`, "-f x+y", `-f 'x\+y'`, "-f 'b two w'", "-f -- --stdio", "-f 'port [0-9]{2}$'",
		"-f '[[:upper:]]{3}-U'", `-f '\<words\>'`, `-f 'port\s80'`, `-f 'port \d'`, `-f 'k[\]s'`, "-fx dcy-web", "-fx '.*--port 80'", "-f ''",
		"--inverse dcy-web", "--inverse -f port", "--inverse -P " + parent + " web", "-P " + parent, "--parent=1," + parent + " db", "-P 1 dcy",
		"-g " + pid(1), "--pgroup " + pid(0) + "," + pid(3), "-s " + pid(2), "--session " + pid(1), "-g " + pid(0) + " db",
		"-u " + table[0].User + " web", "-U " + strconv.Itoa(os.Geteuid()) + " web", "-u 54321 dcy", "web --ignore-c --ful",
		"-n -P " + parent + " web", "--newest -P " + parent + " dcy",
	}
	// pgrep tells age by clock ticks, so two decoys may tie.
	if table[0].Start < table[1].Start {
		selections = append(selections, "-o -P "+parent+" web")
	}
	for _, selection := range selections {
		compare("pkill "+selection, "pgrep "+selection)
		compare("kill $(pgrep "+selection+")", "pgrep "+selection)
	}
	for _, lookup := range []string{
		"pidof dcy-web", "pidof dcy-with-a-very-long-name dcy-db", "pidof dcy", "ps -C dcy-web,dcy-db -o pid=", "ps -o pid= --ppid " + parent,
		"ps auxww | grep 'dcy-we[b]' | awk '{print $2}'", "ps -efww | awk '$3 == " + parent + " && /port/ {print $2}'",
		"ps -e | grep Upper | cut -c1-7", "ps axww | grep -e --stdio | sed 's/^ *//' | cut -d' ' -f1", "ps axjww | awk '/words/ {print $3}'",
		"ps -el | awk '$14 == \"dcy-db\" {print $4}'", "ps -eFww | awk '$11 ~ /dcy-db/ {print $2}'", "ps axlww | awk '$13 ~ /web2/ {print $3}'",
	} {
		compare("kill $("+lookup+")", lookup)
	}
}

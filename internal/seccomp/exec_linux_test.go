package seccomp

import (
	"os/exec"
	"slices"
	"sync"
	"testing"
)

func TestAnExecIsRedirectedUnlessItIsOurOwn(t *testing.T) {
	if why := unsupported(); why != "" {
		t.Skip(why)
	}
	var mu sync.Mutex
	var judged []string
	judge := &ExecJudge{Minds: func(int) bool { return true }, Failed: func(err error) { t.Error(err) }}
	judge.Answer = func(c ExecCall) (a ExecAnswer) {
		mu.Lock()
		defer mu.Unlock()
		judged = append(judged, c.Path)
		if c.Path == "/bin/false" {
			a.Instead = "/bin/echo"
		}
		return a
	}
	var ran error
	var output []byte
	if err := Run(Policy{Exec: judge}, func() { output, ran = exec.Command("/bin/sh", "-c", "/bin/false same words; exit").Output() }); err != nil || ran != nil {
		t.Fatal(err, ran)
	}
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(judged, []string{"/bin/false", "/bin/echo"}) || string(output) != "same words\n" {
		t.Errorf("judged %q, and got %q", judged, output)
	}
}

package preflight

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc/execve"
)

func (r *run) search() execve.Search {
	path, _ := environ.Lookup(r.Env, "PATH")
	return execve.Search{Path: path, Dir: cmp.Or(r.Dir, ".")}
}

// checkBinary sees that the program and its interpreters can be executed.
func checkBinary(r *run) []diag.Problem {
	failure := r.whyNotExecutable()
	if failure == nil {
		return nil
	}
	problem := *failure
	problem.Level = diag.Error
	return []diag.Problem{problem}
}

func (r *run) whyNotExecutable() *diag.Problem {
	if r.Missing != nil {
		return r.Missing
	}
	path, _, failure := r.search().Find(r.Binary)
	if failure == nil {
		_, failure = r.search().Inspect(path)
	}
	return failure
}

// checkArgMax applies the kernel's two limits to the final argv and environment.
func checkArgMax(r *run) []diag.Problem {
	var problems []diag.Problem
	var largest struct {
		name, fix string
		size      int
	}
	measure := func(text, name, fix string) {
		if len(text) > largest.size {
			largest.name = name
			largest.fix = fix
			largest.size = len(text)
		}
		if len(text) > execve.MaxString() {
			problems = append(problems, diag.Problem{Level: diag.Error, Fix: fix,
				Message: fmt.Sprintf("%s has %d bytes, and the kernel takes at most %d in one string", name, len(text), execve.MaxString())})
		}
		if strings.ContainsRune(text, 0) {
			problems = append(problems, diag.Problem{Level: diag.Error, Message: name + " holds a NUL byte, which no program can be given", Fix: "remove it"})
		}
	}
	labels := r.Command.Labels
	for i, arg := range r.Argv {
		name := fmt.Sprintf("argument %d", i)
		if i > 0 && i <= len(labels) {
			name = labels[i-1]
		} else if flag, _, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(flag, "--") && len(flag) < 64 {
			name += " (" + flag + ")"
		} else if i > 0 && strings.HasPrefix(r.Argv[i-1], "-") && len(r.Argv[i-1]) < 64 {
			name += " (after " + r.Argv[i-1] + ")"
		}
		measure(arg, name, "shorten it, or put the text in a file and pass the file's name")
	}
	for _, pair := range r.Env {
		name := environ.Name(pair)
		measure(pair, "the variable "+name, "shorten it, or withhold it: agentrun --env-deny "+name)
	}
	scripts, _ := r.search().Inspect(r.Binary)
	if size := execve.Size(r.Binary, r.Argv, r.Env, scripts); size > execve.Limit() {
		problems = append(problems, diag.Problem{Level: diag.Error, Fix: largest.fix, Message: fmt.Sprintf(
			"the arguments and environment come to %d bytes, and the kernel takes at most %d; the largest is %s, with %d", size, execve.Limit(), largest.name, largest.size)})
	}
	return problems
}

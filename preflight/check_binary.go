package preflight

import (
	"cmp"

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

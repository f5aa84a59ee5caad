package preflight

import (
	"cmp"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/execve"
)

func (r *run) search() execve.Search {
	path, _ := environ.Lookup(r.Env, "PATH")
	return execve.Search{Path: path, Dir: cmp.Or(r.Dir, ".")}
}

// checkBinary sees that the program and its interpreters can be executed.
func checkBinary(r *run) []Finding {
	failure := r.Detail.Lookup
	if failure == nil {
		var path string
		if path, _, failure = r.search().Find(r.Binary); failure == nil {
			_, failure = r.search().Inspect(path)
		}
	}
	if failure == nil {
		return nil
	}
	return []Finding{{Level: Error, Path: failure.Path, Message: failure.Message, Fix: failure.Fix, code: failure.Code}}
}

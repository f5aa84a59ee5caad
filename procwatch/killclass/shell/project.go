package shell

import (
	"path"
	"slices"
	"strings"
)

// project is the state of following a project's own files: package scripts, recipes and
// programs. They have fuel of their own, so that a large build cannot take the command
// past a limit.
type project struct {
	fuel      int
	following bool
	// sources are the files that were read for it, and have not been reported as too much to follow.
	sources map[string]bool
	// tasks names the scripts and goals that are under way.
	tasks []string
}

// follow evaluates body, which reads a project's files, in a subshell. If that passes a
// limit, the files are reported as opaque, and the rest of the command is still evaluated.
func (x *evaluator) follow(body func()) {
	run := func() {
		x.inFile = true
		x.outermost = false
		x.params = []Value{{Text: "sh"}}
		body()
	}
	if x.project.following {
		x.isolated(run)
		return
	}
	if x.project.fuel <= 0 {
		x.opaque()
		return
	}
	saved := *x
	x.project.following = true
	x.fuel = x.project.fuel
	defer func() {
		failure := recover()
		if _, limited := failure.(limit); failure != nil && !limited {
			panic(failure)
		}
		if failure != nil || x.outOfFuel() {
			x.giveUpOnProject()
		}
		x.rollback(len(saved.undo))
		x.project.fuel = x.fuel
		x.project.following = false
		x.project.tasks = nil
		x.fuel = saved.fuel
		x.depth = saved.depth
		x.frame = saved.frame
		x.running = saved.running
		x.traps = saved.traps
		x.leaving = saved.leaving
	}()
	x.isolated(run)
}

func (x *evaluator) giveUpOnProject() {
	for source := range x.project.sources {
		if x.Opaque != nil {
			x.Opaque(source)
		}
	}
	clear(x.project.sources)
}

// task evaluates body, unless the task of that name is under way in this folder: it would call itself for ever.
func (x *evaluator) task(name string, body func()) {
	name = x.dir() + "\x00" + name
	if slices.Contains(x.project.tasks, name) {
		return
	}
	x.project.tasks = append(x.project.tasks, name)
	body()
	x.project.tasks = x.project.tasks[:len(x.project.tasks)-1]
}

// projectFile returns one of a project's files, if its contents are known.
func (x *evaluator) projectFile(name string) (source string, ok bool) {
	source = x.readCode(name).Text
	if !isReadable(source) {
		return "", false
	}
	x.noteSource(source)
	return strings.TrimPrefix(source, "\ufeff"), true
}

// noteSource keeps text that is being followed, in case that cannot be finished.
func (x *evaluator) noteSource(source string) { x.project.sources[source] = true }

// firstFile returns the first of these files that is known.
func (x *evaluator) firstFile(names ...string) (source string, ok bool) {
	for _, name := range names {
		source, ok = x.projectFile(name)
		if ok {
			break
		}
	}
	return source, ok
}

// enterNearest changes to the nearest folder, from the present one upwards, that has one of these files, and returns the file.
func (x *evaluator) enterNearest(names ...string) (source string, ok bool) {
	for {
		source, ok = x.firstFile(names...)
		dir := x.dir()
		if ok || !path.IsAbs(dir) || dir == "/" {
			return source, ok
		}
		x.chdir("..")
	}
}

func (x *evaluator) chdir(dir string) { x.set("PWD", scalar(Value{Text: x.resolve(dir)})) }

package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/state"
)

// Origins tells the user's own links and settings from those that a sandboxed agent
// could have planted for a later launch to open.
//
// What lies where no sandboxed session could ever write is the user's own. It is noted in
// the ledger, and so stays the user's own once a session can write there.
type Origins struct {
	resolver
	history exposure.History
	// found is what this launch adds to the ledger.
	found exposure.Entry
}

// NewOrigins returns the judge for one launch.
func NewOrigins(history exposure.History, files Files) *Origins {
	o := &Origins{resolver: resolver{files, map[string]place{}}, history: history}
	if history.IsNew {
		o.found.Unrecorded = history.Unrecorded
	}
	return o
}

// WasWritable reports whether an earlier sandboxed session could write a path that has no links in it.
func (o *Origins) WasWritable(path string) bool {
	return slices.ContainsFunc(o.history.Writable, func(root string) bool { return holds(root, path) })
}

// admit reports whether text is in the ledger, and puts it there if it is known to be the user's own.
func (o *Origins) admit(text string, isOwn func() bool) bool {
	key := state.Key(text) // a setting may hold a password
	if slices.Contains(o.history.UsersOwn, key) || slices.Contains(o.found.UsersOwn, key) {
		return true
	}
	if !isOwn() {
		return false
	}
	o.found.UsersOwn = append(o.found.UsersOwn, key)
	return true
}

// AdmitSetting reports whether a setting, which one or more of these files make, is the user's own. If so, it is noted in the ledger.
func (o *Origins) AdmitSetting(setting string, files ...string) bool {
	return o.admit(setting, func() bool {
		return !slices.ContainsFunc(files, func(file string) bool {
			at := o.resolve(file)
			isThere := filepath.IsAbs(file) && at.exists
			return isThere && (o.WasWritable(at.path) || o.plantedLink(at) != "")
		})
	})
}

// AdmitUse reports whether it is the user's own configuration that names a path. If so, that is noted in the ledger.
func (o *Origins) AdmitUse(u agent.Use) bool {
	return !u.Untrusted && (len(u.Sources) == 0 || o.AdmitSetting(fmt.Sprint("use ", u.How, " ", u.Path), u.Sources...))
}

// plantedLink returns a link on the way to a place that may not be the user's own; "" if there is none.
func (o *Origins) plantedLink(at place) string {
	for _, link := range at.links {
		target, _ := o.Readlink(link)
		if !o.admit(link+" -> "+target, func() bool { return o.wasMadeByUser(link) }) {
			return link
		}
	}
	return ""
}

// wasMadeByUser goes by where a link is, and when it was made. Nobody can set that time back.
func (o *Origins) wasMadeByUser(link string) bool {
	made := o.Changed(link)
	quiet := o.history.QuietSince
	if o.history.Unrecorded.Holds(made) {
		return false
	}
	return !o.WasWritable(link) || (!quiet.IsZero() && made.After(quiet))
}

// entry returns what a session that can write these paths adds to the ledger.
func (o *Origins) entry(writable []string) exposure.Entry {
	e := o.found
	e.Writable = slices.DeleteFunc(writable, func(path string) bool {
		return slices.ContainsFunc(o.history.Writable, func(root string) bool { return root != "/" && holds(root, path) })
	})
	return e
}

package activity

import (
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/proc"
)

// lookAtJobsEvery is how finely the work of jobs is told from the user's, between turns.
const lookAtJobsEvery = 100 * time.Millisecond

// maxStretches bounds what is recorded of that work after one turn.
const maxStretches = 2000

// Job is what one process of a job has done so far.
type Job struct {
	// Ran changes whenever it runs, and Written whenever it or a child that it has waited for writes.
	Ran, Written uint64
	// IsTop says that its parent is no job.
	IsTop bool
}

// jobs are those that have outlived a turn, as they were at a time. No snapshot can tell who has changed a file,
// but its time can: a change is the user's if no job was at work then.
type jobs struct {
	processes map[proc.ID]Job
	at        time.Time
}

// workSince reports whether the jobs have run since an earlier look, and if so whether a change in that time is surely
// theirs. That takes more than running, or writing, since a server does both whenever the user saves a file.
func (j jobs) workSince(earlier jobs) (hasRun, isSure bool) {
	var hasWritten, hasTurnedOver, hasEnded bool
	for id, old := range earlier.processes {
		if _, remains := j.processes[id]; !remains {
			hasTurnedOver = true
			hasEnded = hasEnded || old.IsTop
		}
	}
	for id, job := range j.processes {
		old, wasThere := earlier.processes[id]
		hasTurnedOver = hasTurnedOver || !wasThere
		hasWritten = hasWritten || job.Written != old.Written
		hasRun = hasRun || job.Ran != old.Ran
	}
	return hasRun || hasTurnedOver, hasEnded || (hasWritten && hasTurnedOver)
}

// The methods below are called with the Tracker's boundary held, but for hasJobs.

func (t *Tracker) hasJobs() bool {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	return len(t.workspace.jobs.processes) > 0
}

func (t *Tracker) currentJobs() jobs { return jobs{at: time.Now(), processes: t.session.Jobs()} }

// beginWatchingJobs comes as a turn ends.
func (t *Tracker) beginWatchingJobs() {
	mayGoOn := !t.order.IsOneTurn || t.between == history.Limited
	if t.workspace.store != nil && mayGoOn {
		t.workspace.jobs = t.currentJobs()
	}
}

// lookAtJobs records whether jobs have been at work since the last look.
func (t *Tracker) lookAtJobs() {
	earlier := t.workspace.jobs
	if len(earlier.processes) == 0 {
		return
	}
	t.workspace.jobs = t.currentJobs()
	if hasRun, isSure := t.workspace.jobs.workSince(earlier); hasRun {
		t.addStretch(snapshot.Stretch{From: earlier.at, To: time.Now(), Doubtful: !isSure})
	}
}

func (t *Tracker) addStretch(next snapshot.Stretch) {
	isNew := false
	t.change(func(s *history.Summary) {
		turn := &s.Turns[len(s.Turns)-1]
		turn.Jobs = slices.Clone(turn.Jobs) // a summary that has been handed out stays as it was
		if last := len(turn.Jobs) - 1; last >= 0 {
			continues := turn.Jobs[last].Doubtful == next.Doubtful && !next.From.After(turn.Jobs[last].To)
			if continues || last+1 == maxStretches {
				turn.Jobs[last].To = next.To
				turn.Jobs[last].Doubtful = turn.Jobs[last].Doubtful || !continues
				return
			}
		}
		turn.Jobs = append(turn.Jobs, next)
		isNew = true
	})
	if isNew {
		t.save()
	}
}

// setLater ends the time between two turns, with the snapshot from then.
func (t *Tracker) setLater(id snapshot.ID) {
	t.workspace.jobs = jobs{}
	if t.lacksLater() {
		t.change(func(s *history.Summary) { s.Turns[len(s.Turns)-1].Later = id })
	}
}

func (t *Tracker) lacksLater() bool {
	if len(t.summary.Turns) == 0 {
		return false
	}
	last := t.summary.Turns[len(t.summary.Turns)-1]
	return len(last.Jobs) > 0 && string(last.Tree) == t.workspace.tree
}

// endWatchingJobs comes when teardown has ended them.
func (t *Tracker) endWatchingJobs() {
	t.lookAtJobs()
	if t.workspace.store != nil && !t.isInTurn() && t.lacksLater() {
		t.setLater(t.take(afterWork, "so `agentrun undo` will try again"))
	}
}

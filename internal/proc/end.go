package proc

import (
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"
)

// Grace is the usual time between SIGTERM and SIGKILL.
const Grace = 2 * time.Second

// killWait bounds the wait for a process that SIGKILL does not end at once,
// such as one in uninterruptible sleep.
const killWait = 2 * time.Second

// Ending is the account of End.
type Ending struct {
	Ended     []Stat // as they were when first signalled
	Survivors []Stat // could not be signalled, or outlived SIGKILL
}

// End ends every process that list returns: SIGTERM, up to grace for them to
// go, then SIGKILL. It calls list again after each round, since the dying may
// fork, and returns as soon as nothing is left.
func End(list func() []Stat, grace time.Duration) Ending { return EndUnhurried(list, grace, nil) }

// hurryEvery is how often a long grace is reconsidered.
const hurryEvery = 100 * time.Millisecond

// EndUnhurried is End with a grace that may be long. Once hurry, which may be nil,
// returns true, no more than the usual Grace is left of it.
//
// A [ContainerParent] is ended last, and only if it has not gone by itself after its container.
func EndUnhurried(list func() []Stat, grace time.Duration, hurry func() bool) Ending {
	awaited := map[ID]bool{}
	account := endInRounds(func() []Stat {
		cleaners, rest := splitContainerCleaners(list())
		for _, st := range cleaners {
			awaited[st.ID] = true
		}
		return rest
	}, grace, hurry)
	if len(awaited) == 0 {
		return account
	}
	ids := slices.Collect(maps.Keys(awaited))
	Await(ids, time.Now().Add(containerCleanupTakes))
	last := endInRounds(func() []Stat { return slices.Concat(list(), Families(ids, nil)) }, 0, nil)
	last.Ended = append(account.Ended, last.Ended...)
	return last
}

func endInRounds(list func() []Stat, grace time.Duration, hurry func() bool) Ending {
	var met []Stat
	seen := map[ID]bool{}
	denied := map[ID]bool{}
	killAt := time.Now().Add(grace)
	for {
		// A walk of a tree misses the children of a process that dies meanwhile, as they move to a
		// parent that it has passed. A second walk finds them, also if the first found nobody.
		members := slices.Concat(list(), list())
		fresh := map[ID]bool{}
		for _, st := range members {
			if !seen[st.ID] {
				seen[st.ID] = true
				fresh[st.ID] = true
				met = append(met, st)
			}
		}
		// Those met earlier count even if list has lost sight of them, as it
		// does of a child whose parent has just died.
		var live []ID
		now := time.Now()
		for _, st := range met {
			if denied[st.ID] || !st.Alive() {
				continue
			}
			var err error
			switch {
			case !now.Before(killAt):
				err = st.Signal(syscall.SIGKILL)
			case fresh[st.ID]:
				err = st.Signal(syscall.SIGTERM)
				_ = st.Signal(syscall.SIGCONT) // a stopped process cannot act on SIGTERM
			}
			if errors.Is(err, syscall.EPERM) {
				denied[st.ID] = true
				continue
			}
			live = append(live, st.ID)
		}
		giveUpAt := killAt.Add(killWait)
		if (len(live) == 0 && len(fresh) == 0) || now.After(giveUpAt) {
			break
		}
		switch {
		case !now.Before(killAt):
			Await(live, giveUpAt)
		case hurry == nil || killAt.Sub(now) <= Grace:
			Await(live, killAt)
		case hurry():
			killAt = now.Add(Grace)
		default:
			Await(live, now.Add(hurryEvery))
		}
	}
	var account Ending
	for _, st := range met {
		if st.Alive() {
			account.Survivors = append(account.Survivors, st)
		} else {
			account.Ended = append(account.Ended, st)
		}
	}
	return account
}

// Await waits until all of ids have ended, and reports whether that was before
// the deadline.
func Await(ids []ID, deadline time.Time) bool {
	for _, id := range ids {
		for id.Alive() {
			left := time.Until(deadline)
			if left <= 0 {
				return false
			}
			if !awaitExit(id, left) {
				time.Sleep(min(left, 5*time.Millisecond)) // this system has no exit event
			}
		}
	}
	return true
}

// pollExit is for systems that have no event for the end of another's child.
func pollExit(id ID) (syscall.WaitStatus, bool) {
	for id.Alive() {
		time.Sleep(200 * time.Millisecond)
	}
	return 0, false
}

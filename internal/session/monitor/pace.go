package monitor

import (
	"syscall"
	"time"
)

const (
	// paceShare is the part of a core, as one in so many, that paced work may take in the long run.
	paceShare = 250
	// paceReserve is the processor time that it may take beyond that, when it is urgent.
	paceReserve = 40 * time.Millisecond
)

// pace keeps work that is done again and again to a small part of a core.
type pace struct {
	// paidAt is when the work so far will have been paid for.
	paidAt time.Time
}

// allows reports whether the work may be done now.
func (p *pace) allows(now time.Time, urgent bool) bool {
	if urgent {
		now = now.Add(paceReserve * paceShare)
	}
	return !now.Before(p.paidAt)
}

func (p *pace) charge(now time.Time, cost time.Duration) {
	if p.paidAt.Before(now) {
		p.paidAt = now
	}
	p.paidAt = p.paidAt.Add(cost * paceShare)
}

// do does the work, and charges the processor time that this process uses meanwhile.
func (p *pace) do(work func()) {
	before := processorTime()
	work()
	p.charge(time.Now(), processorTime()-before)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

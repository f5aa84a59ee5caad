package fault

import (
	"math/rand/v2"
	"time"
)

// Failure is read from an agent's error events, never from an answer.
type Failure struct {
	Class   Class
	Message string
	Until   time.Time     // when a limit ends, if the agent says
	Wait    time.Duration // how long it lasts, if the agent says that instead
	// Rounding is how much sooner than Until the limit may end.
	Rounding time.Duration
	// Stale says that a login's token has expired, which a new process renews.
	Stale bool
}

// Lasts returns how long a limit lasts from now; 0 if the agent does not say.
func (f Failure) Lasts(now time.Time) time.Duration {
	switch {
	case f.Until.After(now):
		return f.Until.Sub(now) + time.Second // the end is named to the second
	case f.Wait > 0:
		return max(f.Wait, time.Second)
	}
	return 0
}

// LimitPause returns how long to pause at the nth limit in a row, when this much of --max-wait is left; 0 if the
// limit outlasts that. named is how long the limit says that it lasts, or 0.
func LimitPause(named time.Duration, n int, left time.Duration) time.Duration {
	switch {
	case left <= 0, named > left:
		return 0
	case named > 0:
		return named
	}
	return min(LimitBackoff(n), left)
}

// LimitBackoff is how long to pause at the nth limit in a row that names no wait.
func LimitBackoff(n int) time.Duration { return backoff(n, 2*time.Second, 2*time.Minute) }

// RetryBackoff is how long to wait after the nth passing fault.
func RetryBackoff(n int) time.Duration { return backoff(n, time.Second, time.Minute) }

// backoff doubles from first up to most, and takes off up to half at random.
func backoff(n int, first, most time.Duration) time.Duration {
	d := min(first<<min(max(n-1, 0), 20), most)
	return d - rand.N(d/2)
}

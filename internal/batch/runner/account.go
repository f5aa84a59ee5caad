package runner

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/disk"
)

// This file holds attempts back for the sake of the account that pays for them.

// overagePause is the time for which a subscription is past its limit. It is safe for concurrent use.
type overagePause struct {
	mu    sync.Mutex
	until time.Time
}

func (o *overagePause) begin(overage driver.Overage, now time.Time) {
	const ifUnnamed = time.Hour
	o.mu.Lock()
	defer o.mu.Unlock()
	o.until = overage.Until
	if !o.until.After(now) {
		o.until = now.Add(ifUnnamed)
	}
}

// failure returns the limit that an attempt meets without being made, or nil.
func (o *overagePause) failure(now time.Time) *driver.Failure {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.until.After(now) {
		return nil
	}
	return &driver.Failure{Class: driver.RateLimited, Until: o.until,
		Message: "the subscription has reached its limit, and further answers would cost extra; to pay for them, give --allow-overage"}
}

const (
	// renewalMargin is how long after its start an attempt may make its request.
	renewalMargin = 10 * time.Second
	// maxRenewal is how long the others wait for an attempt to renew the login.
	maxRenewal  = 30 * time.Second
	renewalPoll = 20 * time.Millisecond
)

// awaitTurnToRenew returns at once unless the login is due. Then it lets one attempt through, in all the batches
// on this machine, and holds the others until that one has renewed it. The caller calls done after its attempt.
func awaitTurnToRenew(ctx context.Context, login *driver.Login) (done func(), err error) {
	isDue := func() bool {
		due := login.Due()
		return !due.IsZero() && time.Until(due) < renewalMargin
	}
	if login == nil || !isDue() {
		return func() {}, nil
	}
	folder, err := os.Open(login.Folder)
	if err != nil {
		return nil, err
	}
	// Where there are no locks, the attempts go on as they would without.
	for err == nil && disk.TryLock(folder) == syscall.EWOULDBLOCK {
		err = sleep(ctx, renewalPoll)
	}
	if err == nil && isDue() {
		err = sleep(ctx, time.Until(login.Due())) // any sooner, the agent would not renew it
	}
	turn, done := context.WithTimeout(ctx, maxRenewal)
	go func() {
		defer folder.Close()
		// While the agent writes the login, it reads as none.
		for turn.Err() == nil && (isDue() || login.Due().IsZero()) {
			_ = sleep(turn, renewalPoll)
		}
	}()
	if err != nil {
		done()
	}
	return done, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

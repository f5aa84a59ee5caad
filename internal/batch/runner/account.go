package runner

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/launcher"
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

// askOverage learns whether the subscription has reached its limit, where replies do not tell. It returns a failure if it cannot.
func (p *Pool) askOverage(ctx context.Context) *driver.Failure {
	login := p.Plan.Login
	if login == nil || login.Overage == nil || p.job.AllowOverage {
		return nil
	}
	isSubscription := p.Launch.Plan.Command.Credential.Kind == agent.Login
	isPaused := p.overage.failure(time.Now()) != nil
	if !isSubscription || isPaused {
		return nil
	}
	err := p.talkAboutLogin(ctx, func(c driver.Conn) error {
		overage, err := login.Overage(c)
		if overage != nil {
			p.overage.begin(*overage, time.Now())
		}
		return err
	})
	if err == nil {
		return nil
	}
	return &driver.Failure{Class: driver.Server,
		Message: "cannot learn whether the subscription has reached its limit (" + err.Error() + "); to go on even at extra cost, give --allow-overage"}
}

const (
	// renewalLead is how long before the agent would renew a login the pool does, so that no attempt is under way by then.
	renewalLead = 30 * time.Minute
	// maxRenewal is how long that may take, and how soon it is tried again if it fails.
	maxRenewal = time.Minute
)

// renewLogin renews one that will soon be due, once for all the batches on this machine. The
// agent's processes then find the new token when they look for it. Each would renew it otherwise.
func (p *Pool) renewLogin(ctx context.Context) error {
	const poll = 20 * time.Millisecond
	login := p.Plan.Login
	if login == nil || p.Launch.Plan.Command.Credential.Kind == agent.APIKey {
		return nil
	}
	p.renewing.Lock()
	defer p.renewing.Unlock()
	isDue := func() bool {
		due := login.Due()
		return !due.IsZero() && time.Until(due) < renewalLead
	}
	if time.Now().Before(p.nextRenewal) || !isDue() {
		return nil
	}
	folder, err := os.Open(login.Folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	for disk.TryLock(folder) == syscall.EWOULDBLOCK {
		if err := sleep(ctx, poll); err != nil {
			return err
		}
	}
	if isDue() {
		_ = p.talkAboutLogin(ctx, login.Renew) // if it fails, the attempt meets the cause and reports it
	}
	// A token that lasts for less than the lead is not renewed for every item.
	p.nextRenewal = time.Now().Add(max(time.Until(login.Due())/2, maxRenewal))
	return ctx.Err()
}

// talkAboutLogin starts a process for one exchange, which spends nothing.
func (p *Pool) talkAboutLogin(ctx context.Context, talk func(driver.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, maxRenewal)
	defer cancel()
	request := p.request
	request.Args = p.Plan.Login.Args
	launch, err := launcher.Prepare(ctx, request)
	if err != nil {
		return err
	}
	started, err := sessionsOf(launch)(ctx)
	if err != nil {
		return err
	}
	defer started.out.Close()
	err = talk(driver.Conn{In: started.in, Out: started.out})
	started.in.Close() // at which it exits, with the login written
	started.wait()
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

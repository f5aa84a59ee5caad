// Package idle keeps agentrun small while a session runs.
package idle

import "time"

// After is how long into a session its start-up is over.
const After = 5 * time.Second

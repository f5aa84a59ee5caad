package guard

// Evidence is what the guard saw of its hook, for `agentrun verify`.
type Evidence struct {
	// Greeted says that the agent's SessionStart call arrived.
	Greeted bool
	Calls   []JudgedCall
}

// JudgedCall is a shell command that the hook was asked about.
type JudgedCall struct {
	Command string
	Denial  string // "" if it was let through
	Vetoed  bool   // the kill guard denied it
}

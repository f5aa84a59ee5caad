package terminal

import "os"

// Progress shows how a long wait is going: on one line of a terminal, and elsewhere once.
type Progress struct {
	To      *os.File
	isShown bool
}

// Show says how far things have come or, with "", that the wait is over.
func (p *Progress) Show(line string) {
	const clearLine = "\r\x1b[K"
	wasShown := p.isShown
	p.isShown = line != ""
	switch isTerminal := IsTerminal(p.To); {
	case isTerminal && p.isShown:
		_, _ = p.To.WriteString(clearLine + "agentrun: " + line)
	case isTerminal && wasShown:
		_, _ = p.To.WriteString(clearLine)
	case p.isShown && !wasShown:
		go func() { _, _ = p.To.WriteString("agentrun: " + line + "\n") }() // nobody may be reading
	}
}

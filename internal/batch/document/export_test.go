package document

// Ended is closed once the parser has seen its running program end.
func (p *Parser) Ended() <-chan struct{} { return p.running.done }

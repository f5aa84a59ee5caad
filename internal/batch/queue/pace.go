package queue

// Pace decides how many attempts may run at once under a rate limit. A limit halves
// that number, and it grows by one whenever that many answers have come. It is not
// safe for concurrent use.
type Pace struct {
	most    int
	allowed int
	answers int // since allowed last changed
	pauses  int // with no answer between them
}

// NewPace returns a Pace that starts at its most attempts at once.
func NewPace(most int) Pace { return Pace{most: most, allowed: most} }

// Allowed returns how many attempts may run at once.
func (p *Pace) Allowed() int { return p.allowed }

// AddAnswer takes note of an attempt that began after the last pause and met no limit.
func (p *Pace) AddAnswer() {
	p.pauses = 0
	p.answers++
	if p.answers >= p.allowed {
		p.allowed = min(p.allowed+1, p.most)
		p.answers = 0
	}
}

// AddPause takes note of a pause for a limit. It returns how many there have been
// with no answer between them, this one included.
func (p *Pace) AddPause() (inARow int) {
	p.allowed = max(1, p.allowed/2)
	p.answers = 0
	p.pauses++
	return p.pauses
}

package query

import (
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// states is a set of places in a pattern. Bit n means that its first n characters, other than %, have matched.
type states [(maxPattern + 64) / 64]uint64

func (s *states) add(n int)      { s[n/64] |= 1 << (n % 64) }
func (s *states) has(n int) bool { return s[n/64]&(1<<(n%64)) != 0 }

// pattern is an operand of $ilike. It matches with the Shift-And algorithm, which follows
// every way of matching at once, and so reads each character of the text once.
type pattern struct {
	// length counts the pattern's characters, other than % and escaping backslashes. It is the state of a full match.
	length int
	// literals has the states that each literal character of the pattern leads to. wild has those that any character
	// leads to, because of a _. ascii holds the result of reachedBy for each ASCII character.
	ascii    [utf8.RuneSelf]states
	literals map[rune]*states
	wild     states
	// loops has the states that are followed by a %.
	loops states
}

func parsePattern(s string) (*pattern, error) {
	p := &pattern{literals: map[rune]*states{}}
	escaped := false
	for count := 1; s != ""; count++ {
		if count > maxPattern {
			return nil, fmt.Errorf("the pattern has more than %d characters", maxPattern)
		}
		r, size := decodeRune(s)
		s = s[size:]
		switch {
		case escaped || r != '\\' && r != '%' && r != '_':
			p.length++
			if r = foldCase(r); p.literals[r] == nil {
				p.literals[r] = new(states)
			}
			p.literals[r].add(p.length)
		case r == '%':
			p.loops.add(p.length)
		case r == '_':
			p.length++
			p.wild.add(p.length)
		}
		escaped = !escaped && r == '\\'
	}
	if escaped {
		return nil, errors.New("the pattern ends with a backslash that escapes nothing")
	}
	for _, reached := range p.literals {
		for w := range reached {
			reached[w] |= p.wild[w]
		}
	}
	for c := range p.ascii {
		p.ascii[c] = *p.reachedBy(rune(c))
	}
	return p, nil
}

func (p *pattern) reachedBy(r rune) *states {
	if reached := p.literals[foldCase(r)]; reached != nil {
		return reached
	}
	return &p.wild
}

func (p *pattern) matches(s string) bool {
	now, words := states{1}, p.length/64+1
	for i := 0; i < len(s); {
		var reached *states
		if s[i] < utf8.RuneSelf {
			reached = &p.ascii[s[i]]
			i++
		} else {
			r, size := decodeRune(s[i:])
			reached = p.reachedBy(r)
			i += size
		}
		var carry, alive uint64
		for w, was := range now[:words] {
			now[w], carry = (was<<1|carry)&reached[w]|was&p.loops[w], was>>63
			alive |= now[w]
		}
		if alive == 0 {
			return false
		}
	}
	return now.has(p.length)
}

// foldCase removes the case of Latin, Greek, Cyrillic and Armenian letters. Later versions of Unicode
// add letters only outside these ranges, so every browser agrees with the bridge.
func foldCase(r rune) rune {
	switch {
	case r == 'ς':
		return 'σ'
	case r <= 0x58F, 0x1E00 <= r && r <= 0x1FFF:
		return unicode.ToLower(r)
	}
	return r
}

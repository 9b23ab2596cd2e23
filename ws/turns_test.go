package ws

import (
	"strings"
	"testing"
)

func TestTheOrderOfTurns(t *testing.T) {
	live := strings.Repeat("l", maxLiveTurns)
	// A letter is a live socket or one with a backlog.
	for name, c := range map[string]struct{ arrived, served string }{
		"a backlog waits for those who came before it": {"lllbl", "lllbl"},
		"backlogs take only every other turn":          {"bbbblll", "lblblbb"},
		"a crowd does not starve a backlog":            {live + live + "lbb", live + "b" + live + "bl"},
	} {
		var q turnQueue
		kinds := map[*socket]rune{}
		for _, kind := range c.arrived {
			s := &socket{}
			kinds[s] = kind
			q.push(s, kind == 'b')
		}
		var served []rune
		for s := q.pop(); s != nil; s = q.pop() {
			served = append(served, kinds[s])
		}
		if string(served) != c.served {
			t.Errorf("%s: got %s, want %s", name, string(served), c.served)
		}
	}
}

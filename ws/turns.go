package ws

// maxLiveTurns is the most turns in a row that live sockets take while one with a backlog waits.
const maxLiveTurns = 16

// turnQueue holds the sockets that wait for a turn to write. A socket has a backlog if its session still
// had more to send after its last turn. Otherwise it is live.
//
// Sockets take turns in order of arrival, which lets each gather a large batch meanwhile.
// There are two exceptions for sockets with a backlog, while live ones wait:
//   - They take at most every other turn, so that thousands who are catching up do not hold up the live ones.
//   - They get a turn after maxLiveTurns, so that the reader of a busy topic can keep up on a crowded bridge.
type turnQueue struct {
	live, backlog fifo
	arrivals      uint64 // counts the pushes, which orders the places of both queues
	liveTurns     int    // since the last turn of a socket with a backlog
}

func (q *turnQueue) push(s *socket, backlog bool) {
	to := &q.live
	if backlog {
		to = &q.backlog
	}
	q.arrivals++
	to.places = append(to.places, place{s, q.arrivals})
}

// pop returns the socket whose turn it is, or nil.
func (q *turnQueue) pop() *socket {
	switch {
	case q.backlogIsNext():
		q.liveTurns = 0
		return q.backlog.pop()
	case !q.live.empty():
		q.liveTurns = min(q.liveTurns+1, maxLiveTurns)
		return q.live.pop()
	}
	return nil
}

func (q *turnQueue) backlogIsNext() bool {
	if q.backlog.empty() || q.live.empty() {
		return !q.backlog.empty()
	}
	return q.liveTurns == maxLiveTurns || q.liveTurns > 0 && q.backlog.first().arrival < q.live.first().arrival
}

type place struct {
	socket  *socket
	arrival uint64
}

type fifo struct {
	places []place
	start  int // the places before this index have been popped
}

func (f *fifo) empty() bool { return f.start == len(f.places) }

func (f *fifo) first() place { return f.places[f.start] }

func (f *fifo) pop() *socket {
	s := f.first().socket
	f.places[f.start] = place{}
	if f.start++; f.start*2 >= len(f.places) {
		n := copy(f.places, f.places[f.start:])
		clear(f.places[n:])
		f.places, f.start = f.places[:n], 0
	}
	return s
}

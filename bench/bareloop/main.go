// Bareloop shows what it costs only to write jetbridge's frames to the sockets. It stores and
// checks nothing, never reads from a socket, and makes one write to each for a batch of events.
// Its argument is the address to listen on.
package main

import (
	"bytes"
	"encoding/binary"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

type channel struct {
	sockets []net.Conn
	frames  []byte
}

type loop struct {
	sync.Mutex
	channels map[string]*channel
	lastID   int64
	body     bytes.Buffer
}

func main() {
	l := &loop{channels: map[string]*channel{}}
	http.HandleFunc("GET /events/{channel}", l.subscribe)
	http.HandleFunc("POST /publish", l.publish)
	server := http.Server{Addr: os.Args[1], ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

func (l *loop) subscribe(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered.
	}
	l.Lock()
	defer l.Unlock()
	name := r.PathValue("channel")
	if l.channels[name] == nil {
		l.channels[name] = &channel{}
	}
	l.channels[name].sockets = append(l.channels[name].sockets, conn.NetConn())
	if err := conn.WriteMessage(websocket.TextMessage, []byte(`{"type":"subscribed"}`)); err != nil {
		log.Print(err)
	}
}

// publish takes a line for each event: its channel, a space, and its payload.
func (l *loop) publish(w http.ResponseWriter, r *http.Request) {
	l.Lock()
	defer l.Unlock()
	l.body.Reset()
	_, err := l.body.ReadFrom(r.Body)
	now := time.Now().UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z")
	var touched []*channel
	for line := range bytes.Lines(l.body.Bytes()) {
		name, payload, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		if c := l.channels[string(name)]; c != nil {
			if len(c.frames) == 0 {
				touched = append(touched, c)
			}
			l.lastID++
			c.frames = appendFrame(c.frames, l.lastID, name, now, payload)
		}
	}
	for _, c := range touched {
		for _, socket := range c.sockets {
			if err == nil {
				_, err = socket.Write(c.frames)
			}
		}
		c.frames = c.frames[:0]
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// appendFrame appends a text frame with a 16-bit length, which is right for 126 to 65,535 bytes.
func appendFrame(b []byte, id int64, subject, at, payload []byte) []byte {
	b = append(b, 0x81, 126, 0, 0)
	start := len(b)
	b = strconv.AppendInt(append(b, `{"id":`...), id, 10)
	b = append(append(b, `,"topic":"bench","subject":"`...), subject...)
	b = append(append(b, `","occurred_at":"`...), at...)
	b = append(append(append(b, `","data":`...), payload...), '}')
	binary.BigEndian.PutUint16(b[start-2:], uint16(len(b)-start))
	return b
}

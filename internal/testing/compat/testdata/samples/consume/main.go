package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"
)

type message struct {
	ID, Head  uint64
	Subject   string
	Data      json.RawMessage
	Truncated bool
}

func handle(event message)  { fmt.Println(event.ID, event.Subject, string(event.Data)) }
func reload(notice message) { fmt.Println("missed events up to", notice.Head) }

func main() {
	for {
		log.Println("reconnecting:", follow(os.Args[1]))
		time.Sleep(500*time.Millisecond + rand.N(time.Second))
	}
}

// follow reads from the saved cursor until the connection ends.
func follow(url string) error {
	cursor, err := os.ReadFile("cursor")
	if !os.IsNotExist(err) {
		check(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	silence := time.AfterFunc(15*time.Second, cancel)
	req, err := http.NewRequestWithContext(ctx, "GET", url, nil)
	check(err)
	req.Header.Set("Accept", "text/event-stream")
	req.Header.Set("Last-Event-ID", string(cursor))
	if token := os.Getenv("JETBRIDGE_TOKEN"); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode >= 500 {
		return fmt.Errorf("status %s", res.Status)
	} else if res.StatusCode != http.StatusOK {
		problem, _ := io.ReadAll(res.Body)
		log.Fatalf("refused: %s", problem)
	}

	lines, fields := bufio.NewReader(res.Body), map[string]string{}
	for {
		silence.Reset(15 * time.Second)
		line, err := lines.ReadString('\n')
		silence.Stop()
		if err != nil {
			return err
		}
		if line != "\n" {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
			fields[name] = value
			continue
		}
		var m message
		check(json.Unmarshal([]byte(cmp.Or(fields["data"], "{}")), &m))
		if m.Truncated {
			reload(m)
		} else if m.ID != 0 {
			handle(m)
		}
		if id := fields["id"]; id != "" {
			check(os.WriteFile("cursor.new", []byte(id), 0o600))
			check(os.Rename("cursor.new", "cursor"))
		}
		clear(fields)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

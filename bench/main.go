//go:build linux

// Bench runs jetbridge and its peers in turns on loopback, checks that every
// subscriber got every event in order, and prints a Markdown table of the medians.
// Each run's own figures go to standard error. It needs Linux, for the servers' CPU
// time and memory. From the root of the repository:
//
//	go install github.com/centrifugal/centrifugo/v6@v6.9.1
//	go run -C bench .
//	go run -C bench . -scaling
//	go run -C bench . -rows burst,storm -against 6906160 -budget 3m
//	go run -C bench . -rows burst -alone -runs 1 -perf profiles
//
// It exits 1 if a run fails, or if a "must" is not met at the scenarios' own sizes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	jetbridge, centrifugo string
	rows                  []string
	runs, subs, events    int
	scale, alone          bool
	perf                  string
	env                   []string
	against               string
	timeout, budget       time.Duration
	programs              map[string]string // by server
	archives              *archives
}

func main() {
	var o options
	names := strings.Join(slices.Sorted(maps.Keys(scenarios)), ", ")
	flag.StringVar(&o.jetbridge, "jetbridge", "", "`path` of the binary (default: build the parent directory)")
	flag.StringVar(&o.centrifugo, "centrifugo", "centrifugo", "`path` of the peer's binary")
	flag.Func("rows", "`scenarios` to run, with commas: "+names+" (default: all)", func(s string) error {
		for name := range strings.SplitSeq(s, ",") {
			if _, ok := scenarios[name]; !ok {
				return fmt.Errorf("%q is none of %s", name, names)
			}
			o.rows = append(o.rows, name)
		}
		return nil
	})
	flag.IntVar(&o.runs, "runs", 9, "most runs of a row whose ratio is not yet steady")
	flag.DurationVar(&o.budget, "budget", 0, "most time for all runs together (default: no limit)")
	flag.StringVar(&o.against, "against", "", "also compare each figure with that of an earlier `commit`, and allow a tenth worse")
	flag.BoolVar(&o.scale, "scaling", false, "compare jetbridge with itself at a tenth of the sockets or events")
	flag.BoolVar(&o.alone, "alone", false, "run jetbridge only, and compare it with nothing")
	flag.IntVar(&o.subs, "subs", 0, "subscribers (default: each scenario's own number)")
	flag.IntVar(&o.events, "events", 0, "events (default: each scenario's own number)")
	flag.StringVar(&o.perf, "perf", "", "`directory` for a perf record of jetbridge in each scenario's measured phase")
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "give up on a run after this long")
	flag.Func("env", "`KEY=VALUE` for jetbridge, whose environment is otherwise empty (repeatable)", func(s string) error {
		o.env = append(o.env, s)
		return nil
	})
	flag.Parse()

	if err := o.bench(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o *options) bench() error {
	rows := o.comparison()
	if o.scale {
		rows = o.scaling()
	}
	if o.against != "" {
		rows = append(rows, o.regressions()...)
	}
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag: choose scenarios with -rows", flag.Arg(0))
	case o.runs < 1 || o.subs < 0 || o.events < 0 || o.budget < 0:
		return errors.New("-runs, -subs, -events and -budget must be positive")
	case len(rows) == 0 && !o.scale:
		return fmt.Errorf("%s: this has no row, and runs only as the rival of another scenario", strings.Join(o.rows, ", "))
	case len(rows) == 0:
		return fmt.Errorf("-scaling covers only %s", strings.Join(scaled, ", "))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	scratch, err := os.MkdirTemp("", "jetbridge-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	if err := o.prepare(ctx, scratch, trialsOf(rows)); err != nil {
		return err
	}
	all, err := o.schedule(ctx, rows, o.measure, os.Stderr)
	text, missed := table(rows, all)
	fmt.Print(text)
	if missed > 0 && o.subs == 0 && o.events == 0 {
		err = errors.Join(err, fmt.Errorf(`%d of the "must" bounds not met`, missed))
	}
	return err
}

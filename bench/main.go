// Command bench measures samplestore and its peers side by side, and prints each
// ratio beside its target.
//
//	go run -C bench . [flags] [suite...]
//
// The contestants of a row take turns, in an order that rotates from repeat to
// repeat, and each one's figure is the median of its repeats. A ratio above 1
// is always in samplestore's favour. Each suite's file states its method.
//
// Tables go to stdout, as Markdown, and progress to stderr. A missed target is a
// result; the exit status is 1 only if something could not be measured.
//
// With -publish it measures nothing, and puts what -json wrote into the manual:
//
//	go run -C bench . -publish ../docs/benchmarks.md results.json...
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
)

var suites = map[string]func(*Run) error{}

// register adds a suite. Call it from the init function of the suite's file.
func register(name string, suite func(*Run) error) { suites[name] = suite }

// settings are the command's flags.
type settings struct {
	scale       float64
	dir, json   string
	profile     string
	repeats     int
	rows, peers regexp.Regexp
}

func main() {
	log.SetFlags(log.Ltime)
	all := slices.Sorted(maps.Keys(suites))
	everything := regexp.MustCompile("")
	var s settings
	flag.Float64Var(&s.scale, "scale", 1, "multiply the sizes by this")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "make scratch files under this `folder`, on the disk to be measured")
	flag.StringVar(&s.json, "json", "", "also write the results to this `file`")
	flag.StringVar(&s.profile, "cpuprofile", "", "write a CPU profile to this `file`; pprof -tagfocus timed=samplestore shows our timed work")
	flag.IntVar(&s.repeats, "repeats", 0, "times to repeat each timing (default: the row's own choice)")
	flag.TextVar(&s.rows, "rows", everything, "run only the rows that match this `regexp`")
	flag.TextVar(&s.peers, "peers", everything, "run only the peers that match this `regexp`")
	page := flag.String("publish", "", "put the results of the -json files that follow into this `page`, and draw its chart")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: bench [flags] [%s]...\n       bench -publish PAGE FILE...\n", strings.Join(all, "|"))
		flag.PrintDefaults()
	}
	flag.Parse()
	if *page != "" {
		if err := publish(*page, flag.Args()); err != nil {
			log.Fatal(err)
		}
		return
	}

	names := flag.Args()
	if len(names) == 0 {
		names = all
	}
	if s.scale <= 0 || slices.ContainsFunc(names, func(name string) bool { return suites[name] == nil }) {
		flag.Usage()
		os.Exit(2)
	}
	if err := runSuites(&s, names); err != nil {
		log.Fatal(err)
	}
}

// runSuites goes on after a suite fails, and reports what was measured.
func runSuites(s *settings, names []string) error {
	if s.profile != "" {
		f, err := os.Create(s.profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	rep := newReport(s.scale)
	fmt.Printf("%s, scale %g\n", rep.Machine, rep.Scale)
	var failures error
	for _, name := range names {
		r := &Run{settings: s, suite: name}
		if err := r.execute(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
		}
		fmt.Printf("\n## %s\n\n%s", name, markdown(r.results))
		rep.Results = append(rep.Results, r.results...)
	}
	if s.json == "" {
		return failures
	}
	return errors.Join(failures, rep.save(s.json))
}

package main

// The wide-storectl suite runs the binary that SAMPLESTORE_STORECTL names on generated
// inputs in the page cache. A time is that of whole processes, with their output discarded.
//
// A job has three lines: its time against a plain baseline, its time against itself at a
// tenth of the size, and on Linux its peak memory. That is the resident memory that no
// file backs, sampled every 2 ms, since the kernel can drop a store's mapped pages.
// The baseline of an import is a synced copy of its files, and that of a pass over a
// dataset is wc -l on the file that it came from. Other commands are set against
// "storectl --version", which only starts up, or the same calls of the library.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

func init() { register("wide-storectl", runWideStorectl) }

// A shell runs storectl in a folder of its own, which holds the inputs of one size.
type shell struct {
	binary, dir string
	size        int
	files       []string // the inputs
	peak        int      // bytes of memory, in any process so far
}

// A shellInput makes the files or the store that some jobs share.
type shellInput struct {
	name    string
	size    int
	repeats int // 0 means 3
	create  func(sh *shell) error
	jobs    []shellJob
}

// A shellJob is timed. The jobs of an input run in order, and may use what earlier ones left.
type shellJob struct {
	name string
	// lines are its command lines, in which FILES stands for the inputs.
	lines    []string
	fresh    bool // new.db is removed first
	perFile  bool // the first input is imported, and the line is run for each other one, as FILE
	fixed    bool // its work does not depend on the size
	baseline shellBaseline
}

type shellBaseline struct {
	name string
	run  func(sh *shell) error
}

var (
	syncedCopy = shellBaseline{"synced copy", func(sh *shell) error {
		var paths []string
		for _, file := range sh.files {
			paths = append(paths, sh.path(file))
		}
		return copyAndSync(sh.path("copy"), paths...)
	}}
	countLines = shellBaseline{"wc -l", func(sh *shell) error { return sh.exec("wc", append([]string{"-l"}, sh.files...)) }}
	startUp    = shellBaseline{"--version", func(sh *shell) error { return sh.run("--version") }}

	libraryAppends = shellBaseline{"ingest.Import", func(sh *shell) error {
		st, err := store.Open(sh.path("copy"), nil)
		if err != nil {
			return err
		}
		for i := 0; i < len(sh.files) && err == nil; i++ {
			_, err = ingest.Import(context.Background(), st, "d", []string{sh.path(sh.files[i])}, &ingest.Options{Append: i > 0})
		}
		return errors.Join(err, st.Close())
	}}
)

func importJob(flags string) shellJob {
	return shellJob{name: strings.TrimSpace("import " + flags), lines: []string{"import new.db d FILES " + flags}, fresh: true, baseline: syncedCopy}
}

func passJob(name string, lines ...string) shellJob {
	return shellJob{name: name, lines: lines, baseline: countLines}
}

func lookupJob(name, line string) shellJob {
	return shellJob{name: name, lines: []string{line}, fixed: true, baseline: startUp}
}

func runWideStorectl(r *Run) error {
	binary, err := exec.LookPath(os.Getenv("SAMPLESTORE_STORECTL"))
	if err == nil {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return fmt.Errorf("SAMPLESTORE_STORECTL must name a built storectl: %w", err)
	}
	failures := []error{timeStartUp(r, binary)}
	for _, in := range shellInputs() {
		failures = append(failures, in.time(r, binary))
	}
	return errors.Join(failures...)
}

// timeStartUp runs each command that needs no checkpoint on ten records.
func timeStartUp(r *Run, binary string) error {
	lines := []string{
		"import new.db d FILES", "ls new.db", "stat new.db d", "get new.db d 3", "export new.db d", "sample new.db d --batch 4",
		"array import new.db a FILES", "array hist new.db a", "reservoir add new.db r FILES --capacity 5",
		"reservoir resize new.db r --capacity 4", "reservoir merge new.db m r", "export new.db r --format stream", "checkpoints new.db",
		"verify new.db", "backup new.db backup.db", "salvage new.db salvaged.db", "rm new.db a", "compact new.db", "migrate new.db",
	}
	sh := &shell{binary: binary, dir: filepath.Join(r.Dir, "start"), size: 10}
	fresh := func() error {
		sh.files = nil
		return errors.Join(os.RemoveAll(sh.dir), os.Mkdir(sh.dir, 0o700), textFile("a.txt", "", "%08d\n")(sh))
	}
	return r.Compare(Comparison{
		Row:   "10 records: each of " + strconv.Itoa(len(lines)) + " commands",
		Ours:  Contestant{Before: fresh, Run: func() (int, error) { return len(lines), sh.run(lines...) }},
		Peers: []Contestant{{Name: "wc -l", Before: fresh, Run: func() (int, error) { return 1, countLines.run(sh) }}},
	})
}

func (in shellInput) time(r *Run, binary string) error {
	var rows []string
	for _, job := range in.jobs {
		rows = append(rows, in.name+": "+job.name)
	}
	if !r.Wants(rows...) {
		return nil
	}
	defer os.RemoveAll(filepath.Join(r.Dir, "in"))
	shells, small := map[int]*shell{}, r.Scaled(in.size/10)
	for _, size := range []int{small, 10 * small} {
		sh := &shell{binary: binary, dir: filepath.Join(r.Dir, "in", strconv.Itoa(size)), size: size}
		if err := errors.Join(os.MkdirAll(sh.dir, 0o700), in.create(sh)); err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		shells[size] = sh
	}
	large := shells[10*small]
	for i, job := range in.jobs {
		if !r.Wants(rows[i]) { // but later jobs may need its store
			if _, err := job.time(shells[small]); err != nil {
				return err
			} else if _, err := job.time(large); err != nil {
				return err
			}
			continue
		}
		var ours, theirs []float64
		peak := 0
		err := r.Growth(Growth{Row: rows[i], Size: in.size, Fixed: job.fixed, Repeats: in.repeats, Time: func(size int) (time.Duration, error) {
			took, err := job.time(shells[size])
			if err != nil || size == small {
				return took, err
			}
			peak = max(peak, large.peak)
			plain, err := timeOf(func() error { return job.baseline.run(large) })
			ours, theirs = append(ours, took.Seconds()), append(theirs, plain.Seconds())
			return took, errors.Join(err, os.RemoveAll(large.path("copy")))
		}})
		if err != nil {
			return err
		}
		r.Record(Figures{Row: rows[i], Unit: "s", LowerIsBetter: true, Ours: median(ours), Peer: job.baseline.name, Theirs: median(theirs)})
		if peak > 0 {
			r.Record(Figures{Row: rows[i] + ", peak memory", Unit: "B", LowerIsBetter: true, Ours: float64(peak)})
		}
	}
	return nil
}

func (job shellJob) time(sh *shell) (time.Duration, error) {
	lines := job.lines
	if job.fresh {
		if err := os.RemoveAll(sh.path("new.db")); err != nil {
			return 0, err
		}
	}
	if job.perFile {
		lines = []string{"import new.db d " + sh.files[0]}
		for _, file := range sh.files[1:] {
			lines = append(lines, strings.Replace(job.lines[0], "FILE", file, 1))
		}
	}
	sh.peak = 0
	return timeOf(func() error { return sh.run(lines...) })
}

func (sh *shell) path(name string) string { return filepath.Join(sh.dir, name) }

func (sh *shell) run(lines ...string) error {
	for _, line := range lines {
		if err := sh.exec(sh.binary, strings.Fields(strings.Replace(line, "FILES", strings.Join(sh.files, " "), 1))); err != nil {
			return fmt.Errorf("storectl %s: %w", line, err)
		}
	}
	return nil
}

func (sh *shell) exec(program string, args []string) error {
	var stderr bytes.Buffer
	process := exec.Command(program, args...)
	process.Dir, process.Stderr = sh.dir, &stderr
	if err := process.Start(); err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- process.Wait() }()
	for tick := time.Tick(2 * time.Millisecond); ; {
		select {
		case <-tick:
			sh.peak = max(sh.peak, anonymousMemory(process.Process.Pid))
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("%w: %s", err, &stderr)
			}
			return nil
		}
	}
}

// anonymousMemory returns 0 where the system does not tell.
func anonymousMemory(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kib int
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}

package main

// The ingest suite imports generated files of 1 GB from the page cache into a new
// store, with two threads on each side. Every timing ends once the result is synced
// and closed.
//
// JSON Lines and CSV records have an unsorted string key, one of 100 labels, a score
// and a text of log-normal length around 250 bytes, with some quotes, line breaks and
// accents; they lie in two files, so that a peer can give one to each process. The
// peers (see ingest.py) are timed once, without Python's start-up.
//
// Lines are such texts, around 100 bytes. CTF sequences have 3 to 40 lines of two
// sparse streams. Their limit is wc -l on the same file; the target is 1 GB/s, or a
// third of that. The .npy array has rows of 784 float32 and labels in a second file;
// its limit is a copy of the file through a 1 MiB buffer, then a sync.
//
// Heap is the peak, garbage included. Scaling is the time for the whole JSON Lines
// input over that for a tenth of it.

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

func init() { register("ingest", runIngest) }

const (
	ingestBytes   = 1_000_000_000
	ingestThreads = 2
	ingestRepeats = 3
)

//go:embed ingest.py
var ingestScript string

// An ingestInput is some generated files, and how to import them.
type ingestInput struct {
	paths          []string
	options        ingest.Options
	records, bytes int
	out            string // a folder for whatever is made of them
}

func runIngest(r *Run) error {
	defer useThreads(ingestThreads)()
	return errors.Join(
		ingestTable(r, "JSON Lines", "jsonl", ingestJSONRecord, ""),
		ingestTable(r, "CSV", "csv", ingestCSVRecord, "id,label,score,text\n"),
		ingestInPlace(r, "lines", "txt", ingestLine),
		ingestInPlace(r, "CTF", "ctf", ingestCTFSequence),
		ingestArray(r))
}

func (in *ingestInput) load() (int, error) {
	st, err := store.Open(filepath.Join(in.out, "store.db"), nil)
	if err != nil {
		return 0, err
	}
	result, err := ingest.Import(context.Background(), st, "data", in.paths, &in.options)
	if err == nil && result.Added != in.records {
		err = fmt.Errorf("imported %d records of %d", result.Added, in.records)
	}
	return in.bytes, errors.Join(err, st.Close())
}

// prepare empties the output folder, and makes sure that the input is cached.
func (in *ingestInput) prepare() error {
	err := errors.Join(os.RemoveAll(in.out), os.Mkdir(in.out, 0o700))
	for _, path := range in.paths {
		_, failed := recache(path)
		err = errors.Join(err, failed)
	}
	return err
}

func (in *ingestInput) remove() {
	for _, path := range append(in.paths, in.out) {
		_ = os.RemoveAll(path) // the harness removes what is left
	}
}

func (in *ingestInput) contestant(name string, target float64, run func() (int, error)) Contestant {
	return Contestant{Name: name, Target: target, Before: in.prepare, Run: run}
}

func (in *ingestInput) compare(r *Run, row string, peers ...Contestant) error {
	err := r.Compare(Comparison{Row: row, Unit: "B", Repeats: ingestRepeats, Fills: in.bytes, Ours: in.contestant("", 0, in.load), Peers: peers})
	if err != nil || !r.Wants(row+", heap") {
		return err
	}
	if err := in.prepare(); err != nil {
		return err
	}
	heap, err := peakHeap(func() error {
		_, err := in.load()
		return err
	})
	r.AtMost(row+", heap", "B", float64(heap), 512<<20)
	return err
}

// ingestSeconds returns the median time that a contestant takes.
func ingestSeconds(c Contestant) (float64, error) {
	var times []float64
	for range ingestRepeats {
		if err := c.Before(); err != nil {
			return 0, err
		}
		start := time.Now()
		if _, err := c.Run(); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start).Seconds())
	}
	return median(times), nil
}

func ingestTable(r *Run, name, ext string, record ingestRecord, header string) error {
	row := "import " + name
	scaling := row + ", time for ten times the input"
	if !r.Wants(row, row+", heap", scaling) {
		return nil
	}
	generate := func(size int) (*ingestInput, error) {
		in, err := ingestGenerate(r.Dir, ext, 2, size, header, record)
		in.options = ingest.Options{Key: "id", Label: "label"}
		return in, err
	}
	in, err := generate(r.Scaled(ingestBytes))
	defer in.remove()
	if err != nil {
		return err
	}
	err = in.compare(r, row, in.python("Hugging Face datasets", "datasets", ext), in.python("pyarrow into LMDB", "lmdb", ext))
	if !r.Wants(scaling) || ext != "jsonl" {
		return err
	}
	whole, wholeErr := ingestSeconds(in.contestant("", 0, in.load))
	small, smallErr := generate(r.Scaled(ingestBytes / 10))
	tenth, tenthErr := ingestSeconds(small.contestant("", 0, small.load))
	if failed := errors.Join(wholeErr, smallErr, tenthErr); failed != nil {
		return errors.Join(err, failed)
	}
	r.AtMost(scaling, "x", whole/tenth, 12)
	return err
}

// python returns a peer that runs in the interpreter that PYTHON names, or in python3.
func (in *ingestInput) python(name, peer, ext string) Contestant {
	var process *exec.Cmd
	var commands io.WriteCloser
	var replies *bufio.Reader
	start := func() (err error) {
		process = exec.Command(cmp.Or(os.Getenv("PYTHON"), "python3"), append([]string{"-c", ingestScript, peer, ext, in.out}, in.paths...)...)
		process.Stderr = os.Stderr
		commands, _ = process.StdinPipe() // these fail only once the process has started
		out, _ := process.StdoutPipe()
		replies = bufio.NewReader(out)
		if err = errors.Join(in.prepare(), process.Start()); err == nil {
			_, err = replies.ReadString('\n')
		}
		if err != nil {
			return fmt.Errorf("PYTHON must name an interpreter with datasets, pyarrow and lmdb: %w", err)
		}
		return nil
	}
	run := func() (int, error) {
		closeErr := commands.Close()
		reply, err := replies.ReadString('\n')
		if err == nil && strings.TrimSpace(reply) != strconv.Itoa(in.records) {
			err = fmt.Errorf("stored %s records of %d", strings.TrimSpace(reply), in.records)
		}
		return in.bytes, errors.Join(closeErr, err)
	}
	return Contestant{Name: name, Target: 2, Once: true, Before: start, Run: run, After: func() error { return process.Wait() }}
}

func ingestInPlace(r *Run, name, ext string, record ingestRecord) error {
	row := "index " + name + " in place"
	if !r.Wants(row, row+", heap") {
		return nil
	}
	in, err := ingestGenerate(r.Dir, ext, 1, r.Scaled(ingestBytes), "", record)
	defer in.remove()
	if err != nil {
		return err
	}
	if in.options.InPlace = true; ext == "ctf" {
		in.options.Label = "tag"
	}
	wc := in.contestant("wc -l", 0, func() (int, error) { return in.bytes, exec.Command("wc", "-l", in.paths[0]).Run() })
	if r.WantsPeer(wc.Name) {
		seconds, err := ingestSeconds(wc)
		if err != nil {
			return err
		}
		wc.Target = min(1.0/3, 1e9*seconds/float64(in.bytes))
	}
	return in.compare(r, row, wc)
}

func ingestArray(r *Run) error {
	const row = "import .npy"
	if !r.Wants(row, row+", heap") {
		return nil
	}
	in, err := ingestGenerateArray(r.Dir, r.Scaled(ingestBytes))
	defer in.remove()
	if err != nil {
		return err
	}
	return in.compare(r, row, in.contestant("synced copy", 0.5, func() (int, error) {
		return in.bytes, copyAndSync(filepath.Join(in.out, "copy.npy"), in.paths[0])
	}))
}

// copyAndSync joins files into a new one, through a buffer of 1 MiB.
func copyAndSync(target string, paths ...string) error {
	to, err := os.Create(target)
	if err != nil {
		return err
	}
	defer to.Close()
	buffer := make([]byte, 1<<20)
	for _, path := range paths {
		from, err := os.Open(path)
		if err != nil {
			return err
		}
		// Hiding the files' other methods keeps a file system from sharing blocks in place of a copy.
		_, err = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer)
		if err := errors.Join(err, from.Close()); err != nil {
			return err
		}
	}
	return to.Sync()
}

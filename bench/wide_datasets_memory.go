package main

// The wide-datasets suite's rows on a store larger than the memory allowed to it: 1 GiB of 4 KiB records with string
// keys, in 256 MiB. Each contestant runs once, from a cold cache, as a child process in a memory cgroup that the suite
// makes under its own and removes. The limit counts the page cache. Where no such cgroup can be made, the rows are skipped.
// Reads last one epoch or one second. The default window (1 GiB) does not fit, and one of two chunks does.
// LMDB sorts its keys before the import, and is opened without read-ahead, as its manual advises for this case.

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samplestore/samplestore/bench/internal/peers"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// limitedVariable makes this program a child, with the arguments cgroup, folder, records and job.
const limitedVariable = "SAMPLESTORE_BENCH_LIMITED"

func init() {
	if os.Getenv(limitedVariable) == "" {
		return
	}
	rate, err := runLimited(os.Args[1], os.Args[2], os.Args[3], os.Args[4])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rate)
	os.Exit(0)
}

func wideMemory(r *Run) (err error) {
	const prefix = "1 GiB in 256 MiB: "
	rows := [][2]string{
		{"import", "LMDB import"}, // it makes the stores, and so runs with any row
		{"shuffle", "LMDB"}, {"get, single", "LMDB"}, {"get, batched", "LMDB"},
		{"default window", "LMDB"}, {"window of 2 chunks", "sequential read"}, {"scan", "sequential read"},
	}
	rows = slices.DeleteFunc(rows, func(row [2]string) bool { return row[0] != "import" && !r.Wants(prefix+row[0]) })
	if len(rows) == 1 && !r.Wants(prefix+"import") {
		return nil
	}
	group, err := makeMemoryGroup(max(r.Scaled(256<<20), 256<<20))
	if err != nil {
		log.Printf("skipping the rows %q, which need a memory cgroup: %v", prefix, err)
		return nil
	}
	defer func() { err = errors.Join(err, os.Remove(group)) }()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	rates := map[string]float64{}
	for _, row := range rows {
		for _, job := range row {
			if rates[job] != 0 {
				continue
			}
			if err := evict(r.Dir); err != nil {
				return err
			}
			child := exec.Command(self, group, r.Dir, strconv.Itoa(r.Scaled(1<<18)), job)
			child.Env, child.Stderr = append(os.Environ(), limitedVariable+"=1"), os.Stderr
			out, err := child.Output()
			if err == nil {
				rates[job], err = strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
			}
			if err != nil {
				return fmt.Errorf("%s%s: %w", prefix, job, err)
			}
		}
		r.Record(Figures{Row: prefix + row[0], Unit: "records/s", Ours: rates[row[0]], Peer: row[1], Theirs: rates[row[1]]})
	}
	return nil
}

// makeMemoryGroup makes a child of this process's cgroup, in version 1 or 2, and returns its folder.
func makeMemoryGroup(limit int) (string, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	root, limitFile := "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
	_, own, found := strings.Cut(string(text), ":memory:")
	if !found {
		root, limitFile = "/sys/fs/cgroup", "memory.max"
		_, own, _ = strings.Cut(string(text), "0::")
	}
	own, _, _ = strings.Cut(own, "\n")
	group, err := os.MkdirTemp(filepath.Join(root, own), "samplestore-bench-")
	if err != nil {
		return "", err
	}
	if err := setInGroup(group, limitFile, limit); err != nil {
		return "", errors.Join(err, os.Remove(group))
	}
	return group, nil
}

func setInGroup(group, name string, value int) error {
	file, err := os.OpenFile(filepath.Join(group, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}

// runLimited enters the cgroup, and returns the job's records a second.
func runLimited(group, dir, records, job string) (float64, error) {
	count, err := strconv.Atoi(records)
	if err = errors.Join(err, setInGroup(group, "cgroup.procs", os.Getpid())); err != nil {
		return 0, err
	}
	f := newDatasetsField(&Run{Dir: dir}, datasetsCase{shape: peers.Shape{Records: count, MinSize: 4096, MaxSize: 4096, StringKeys: true}})
	if f.corpus, err = peers.NewCorpus(f.shape); err != nil {
		return 0, err
	}
	o, lmdb := f.ours, f.peer(peers.LargeLMDB)
	readOnly := func() error { return o.open(&store.Options{ReadOnly: true}) }
	getting := func(reader func() queryReader) Contestant {
		return Contestant{Before: readOnly, Run: func() (int, error) { return o.readShuffled(1, time.Second, reader) }}
	}
	training := func(order sampler.Order) Contestant {
		return Contestant{Before: readOnly, Run: func() (n int, err error) {
			if o.loader, err = o.st.Loader("", o.ds, batchesOf(order), nil); err != nil {
				return 0, err
			}
			start := time.Now()
			err = o.eachBatch(func(batch *store.Batch) (bool, error) {
				n += batch.Len()
				return time.Since(start) < time.Second && !batch.EndsEpoch, nil
			})
			return n, err
		}}
	}
	return map[string]Contestant{
		"import":             {Before: o.reset, Run: func() (int, error) { return count, o.build() }},
		"shuffle":            training(sampler.Shuffle{}),
		"default window":     training(sampler.Window{}),
		"window of 2 chunks": training(sampler.Window{Chunks: 2}),
		"get, single":        getting(o.singleReader),
		"get, batched":       getting(o.batchReader),
		"scan":               {Run: func() (int, error) { return count, withDataset(o.path(), scanJob) }},
		"sequential read":    {Run: func() (int, error) { return count, readThrough(o.path()) }},
		"LMDB import":        lmdb.loader(0, false),
		"LMDB":               {Before: lmdb.open, Run: func() (int, error) { return lmdb.readShuffled(1, time.Second, lmdb.reader) }},
	}[job].rate()
}

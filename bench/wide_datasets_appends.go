package main

// The wide-datasets suite's rows on small appends. Each append commits 10 records of 8 B, with string keys and
// labels, from one open store. "an append" is the mean of them all, against a write and a sync of a plain file. The other
// rows then compare the store with one that got the same rows in a single commit.

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

func wideAppends(r *Run) (failures error) {
	for _, c := range []appendsCase{
		{"1,000 appends", 10, r.Scaled(1_000), wideRecords{true, 100}},
		{"10,000 appends", 10, r.Scaled(10_000), wideRecords{true, 100}},
		{"1,000 appends to 1 M classes", r.Scaled(2_000_000), r.Scaled(1_000), wideRecords{true, 1}},
	} {
		failures = errors.Join(failures, c.measure(r))
	}
	return failures
}

type appendsCase struct {
	name           string
	first, appends int // the rows of the first commit, and the commits that follow
	records        wideRecords
}

const rowsPerAppend = 10

func (c appendsCase) rows() int { return c.first + c.appends*rowsPerAppend }

func (c appendsCase) measure(r *Run) error {
	jobs := []wideJob{
		{name: "open and 100 batches", run: orderJob("", true, batchesOf(sampler.Shuffle{})).run},
		{name: "scan", run: scanJob},
		{name: "200,000 gets", run: c.records.getJob},
	}
	row := func(what string) string { return c.name + ": " + what }
	if !r.Wants(row("an append"), row("file size"), row("chunks"), row(jobs[0].name), row(jobs[1].name), row(jobs[2].name)) {
		return nil
	}
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	paths := [2]string{filepath.Join(dir, "appended.db"), filepath.Join(dir, "whole.db")}
	if err := errors.Join(c.timeAppends(r, row("an append"), paths[0]), c.records.write(paths[1], c.rows())); err != nil {
		return err
	}
	const peer = "one commit"
	var sizes, chunks [2]float64
	for i, path := range paths {
		size, err := fileBytes(path)
		if err = errors.Join(err, withDataset(path, func(_ *store.Store, ds *store.Dataset) error {
			sizes[i], chunks[i] = float64(size), float64(ds.Stats().Chunks)
			return nil
		})); err != nil {
			return err
		}
	}
	r.Record(Figures{Row: row("file size"), Unit: "B", LowerIsBetter: true, Ours: sizes[0], Peer: peer, Theirs: sizes[1]})
	r.Record(Figures{Row: row("chunks"), LowerIsBetter: true, Ours: chunks[0], Peer: peer, Theirs: chunks[1]})
	for _, job := range jobs {
		on := func(path string) Contestant {
			return Contestant{Name: peer, Run: func() (int, error) { return 1, withDataset(path, job.run) }}
		}
		err = errors.Join(err, r.Compare(Comparison{Row: row(job.name), Repeats: 3, Ours: on(paths[0]), Peers: []Contestant{on(paths[1])}}))
	}
	return err
}

func (c appendsCase) timeAppends(r *Run, row, path string) (err error) {
	st, err := store.Open(path, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	plain, err := os.Create(path + ".plain")
	if err != nil {
		return err
	}
	defer plain.Close()
	if err := c.records.add(st, 0, c.first, c.rows()); err != nil {
		return err
	}
	ours, err := Contestant{Name: "samplestore", Run: func() (_ int, err error) {
		for from := c.first; from < c.rows() && err == nil; from += rowsPerAppend {
			err = c.records.add(st, from, from+rowsPerAppend, c.rows())
		}
		return c.appends, err
	}}.rate()
	if err != nil {
		return err
	}
	theirs, err := Contestant{Run: func() (n int, err error) {
		for ; n < min(c.appends, 1000) && err == nil; n++ {
			_, err = plain.Write(make([]byte, 32*rowsPerAppend))
			err = errors.Join(err, plain.Sync())
		}
		return n, err
	}}.rate()
	if err == nil {
		r.Record(Figures{Row: row, Unit: "s", LowerIsBetter: true, Ours: 1 / ours, Peer: "write and sync", Theirs: 1 / theirs})
	}
	return err
}

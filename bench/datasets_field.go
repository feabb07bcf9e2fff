package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/samplestore/samplestore/bench/internal/peers"
)

// datasetsField holds the contestants of one case. The corpus and each store are
// made when a row first needs them, and once.
type datasetsField struct {
	datasetsCase
	run    *Run
	corpus *peers.Corpus

	ours                   *datasetsOurs
	lmdb, sortedLMDB, flat *datasetsPeer
	others                 []*datasetsPeer
	entrants               []*datasetsEntrant
}

func newDatasetsField(r *Run, c datasetsCase) *datasetsField {
	f := &datasetsField{datasetsCase: c, run: r}
	f.ours = newDatasetsOurs(f)
	f.lmdb, f.sortedLMDB, f.flat = f.peer(peers.LMDB), f.peer(peers.SortedLMDB), f.peer(peers.Flat)
	f.others = []*datasetsPeer{f.peer(peers.Pebble), f.peer(peers.Badger), f.peer(peers.Bolt)}
	return f
}

// bytes is about the size of the corpus, which may not have been made yet.
func (f *datasetsField) bytes() int { return f.shape.Records * (f.shape.MinSize + f.shape.MaxSize) / 2 }

// batch is datasetsBatch, or for very long records as many as make 64 MiB.
func (f *datasetsField) batch() int { return min(datasetsBatch, 64<<20/f.shape.MaxSize) }

func (f *datasetsField) remove() (err error) {
	for _, e := range f.entrants {
		err = errors.Join(err, e.close(), os.RemoveAll(e.dir))
	}
	if f.corpus != nil {
		err = errors.Join(err, f.corpus.Close())
	}
	return err
}

// datasetsEntrant is what samplestore and the peers have in common: a folder
// with the corpus in it, and a place in the shuffled order.
type datasetsEntrant struct {
	*datasetsField
	dir         string
	load, close func() error
	built       bool
	batches     atomic.Int64 // read so far
}

func (f *datasetsField) enter(load, closeStore func() error) *datasetsEntrant {
	e := &datasetsEntrant{datasetsField: f, load: load, close: closeStore}
	e.dir = filepath.Join(f.run.Dir, fmt.Sprint(len(f.entrants)))
	f.entrants = append(f.entrants, e)
	return e
}

// reset leaves an empty folder, ready for build.
func (e *datasetsEntrant) reset() (err error) {
	if e.corpus == nil {
		if e.corpus, err = peers.NewCorpus(e.shape); err != nil {
			return err
		}
	}
	e.built = false
	return errors.Join(e.close(), os.RemoveAll(e.dir), os.Mkdir(e.dir, 0o755))
}

func (e *datasetsEntrant) build() error {
	err := e.load()
	e.built = err == nil
	return err
}

func (e *datasetsEntrant) ensureBuilt() error {
	if e.built {
		return nil
	}
	if err := e.reset(); err != nil {
		return err
	}
	return e.build()
}

// chill leaves the store closed, and out of the page cache.
func (e *datasetsEntrant) chill() error {
	if err := errors.Join(e.ensureBuilt(), e.close()); err != nil {
		return err
	}
	return evict(e.dir)
}

// A queryReader reads batches for one thread.
type queryReader func(peers.Query) error

// readShuffled goes on through the shuffled order, epoch after epoch, until the time is up.
func (e *datasetsEntrant) readShuffled(threads int, limit time.Duration, newReader func() queryReader) (int, error) {
	start := time.Now()
	return e.readUntil(threads, newReader, func(bool) bool { return time.Since(start) >= limit })
}

// readEpoch reads to the end of the epoch, or until the time is up if there is a limit.
func (e *datasetsEntrant) readEpoch(limit time.Duration, newReader func() queryReader) (int, error) {
	start := time.Now()
	return e.readUntil(1, newReader, func(endsEpoch bool) bool { return endsEpoch || limit > 0 && time.Since(start) >= limit })
}

func (e *datasetsEntrant) readUntil(threads int, newReader func() queryReader, done func(endsEpoch bool) bool) (int, error) {
	perEpoch := (e.corpus.Len() + e.batch() - 1) / e.batch()
	return inParallel(threads, func(int) (records int, err error) {
		read := newReader()
		for more := true; more && err == nil; {
			batch := int(e.batches.Add(1)-1) % perEpoch
			q := e.corpus.Shuffled(batch*e.batch(), e.batch())
			records, err = records+q.Len(), read(q)
			more = !done(batch == perEpoch-1)
		}
		return records, err
	})
}

type datasetsPeer struct {
	*datasetsEntrant
	engine  peers.Engine
	db      peers.DB
	settled bool
}

func (f *datasetsField) peer(engine peers.Engine) *datasetsPeer {
	p := &datasetsPeer{engine: engine}
	p.datasetsEntrant = f.enter(func() error {
		p.settled = engine.Settle == nil
		return engine.Load(p.dir, f.corpus)
	}, func() (err error) {
		if p.db != nil {
			err, p.db = p.db.Close(), nil
		}
		return err
	})
	return p
}

func (p *datasetsPeer) settle() error {
	if err := p.ensureBuilt(); err != nil || p.settled {
		return err
	}
	p.settled = true
	return p.engine.Settle(p.dir, p.corpus)
}

func (p *datasetsPeer) open() error {
	db, err := p.engine.Open(p.dir, p.corpus)
	if err == nil {
		p.db = db
	}
	return err
}

// warm leaves the store open, cached and checked.
func (p *datasetsPeer) warm() error {
	if err := p.settle(); err != nil {
		return err
	}
	if wasCold, err := recache(p.dir); err != nil || p.db != nil && !wasCold {
		return err
	}
	if p.db == nil {
		if err := p.open(); err != nil {
			return err
		}
	}
	q, out := p.corpus.Shuffled(0, p.batch()), make([]byte, p.batch()*p.shape.MaxSize)
	n, err := p.db.Read(q, out)
	return errors.Join(err, p.corpus.Check(q, out[:n]), p.db.Warm())
}

func (p *datasetsPeer) reader() queryReader {
	out := make([]byte, p.batch()*p.shape.MaxSize)
	return func(q peers.Query) error {
		_, err := p.db.Read(q, out)
		return err
	}
}

func (p *datasetsPeer) loader(target float64, once bool) Contestant {
	return Contestant{Name: p.engine.Name, Target: target, Once: once, Before: p.reset, Run: func() (int, error) {
		return p.shape.Records, p.build()
	}}
}

func (p *datasetsPeer) warmReader(threads int, target float64) Contestant {
	return Contestant{Name: p.engine.Name, Target: target, Before: p.warm, Run: func() (int, error) {
		return p.readShuffled(threads, datasetsTurn, p.reader)
	}}
}

func (p *datasetsPeer) coldReader(target float64, limit time.Duration) Contestant {
	name := p.engine.Name
	if limit > 0 {
		name += fmt.Sprintf(", read through, then up to %v", limit)
	}
	return Contestant{
		Name: name, Target: target, Once: limit > 0, After: p.close,
		Before: func() error {
			p.batches.Store(0)
			return errors.Join(p.settle(), p.chill())
		},
		Run: func() (int, error) {
			if limit > 0 {
				if _, err := recache(p.dir); err != nil {
					return 0, err
				}
			}
			if err := p.open(); err != nil {
				return 0, err
			}
			return p.readEpoch(limit, p.reader)
		},
	}
}

package dataset

import (
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/sampler"
)

const ClassesPerPage = classesPerPage

var (
	MaxBufferedKeys = &maxBufferedKeys
	FitsMemory      = &fitsMemory
)

func (d *Dataset) Manifest() Manifest               { return d.m }
func (d *Dataset) StoredClasses() ([]string, error) { return d.classNames() }
func (w *Writer) Flush() error                      { return w.stage.Flush() }

func (d *Dataset) BlocksOf(chunk sampler.Chunk) blocks.Refs {
	first, _ := d.places.Find(chunk.First)
	last, _ := d.places.Find(chunk.First + chunk.Rows - 1)
	return d.m.Blocks[first : last+1]
}

func (p *Preloader) NextLoad() (runs []blocks.Refs, started bool) {
	for _, run := range p.next.runs {
		runs = append(runs, run.refs)
	}
	return runs, p.started
}

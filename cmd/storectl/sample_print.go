package main

import (
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/store"
)

// batchLine is a batch under --json.
type batchLine struct {
	Step     int      `json:"step"`
	Epoch    int      `json:"epoch"`
	Keys     []string `json:"keys"`
	Labels   []string `json:"labels,omitzero"`   // if the data has any; "" for a sequence without
	Datasets []string `json:"datasets,omitzero"` // in a mixture
	Padding  int      `json:"padding,omitempty"`
}

// printBatches prints from the loader's position, or --from-step, and takes no batch that it does not print.
func (a *app) printBatches(loader *store.Loader, f *sampleFlags) error {
	if f.set.Changed("from-step") {
		if err := loader.Seek(f.fromStep); err != nil {
			return err
		}
	}
	start, epochs := loader.Position(), f.epochs
	if epochs == 0 && f.steps == 0 {
		epochs = start.Epoch + 1
	}
	if epochs > 0 && start.Epoch >= epochs {
		a.notef("nothing is left of %s: the position is %s", counted(epochs, "epoch"), spellPosition(loader.State()))
		return nil
	}
	p, err := newBatchPrinter(a, loader.Source())
	if err != nil {
		return err
	}
	for batch, err := range loader.Batches(a.ctx) {
		if err == nil {
			err = p.print(batch)
		}
		if err != nil || batch.Step-start.Step+1 == f.steps || batch.EndsEpoch && batch.Epoch+1 == epochs {
			return err
		}
	}
	return nil
}

type batchPrinter struct {
	a        *app
	labelled bool
	parts    []string // the name of each part of a mixture
	line     batchLine
	text     []byte
}

func newBatchPrinter(a *app, source store.Source) (*batchPrinter, error) {
	classes, err := source.Classes()
	p := &batchPrinter{a: a, labelled: len(classes) > 0}
	if mixture, ok := source.(*store.Mixture); ok {
		for i, part := range mixture.Parts() {
			name := "part " + strconv.Itoa(i)
			switch source := part.Source.(type) {
			case *store.Dataset:
				name = source.Name()
			case *store.Subset:
				name = source.Dataset().Name()
			}
			p.parts = append(p.parts, name)
		}
	}
	return p, err
}

func (p *batchPrinter) print(b *store.Batch) error {
	if p.a.json {
		return p.printJSON(b)
	}
	var digits [20]byte
	step, text := strconv.AppendInt(digits[:0], int64(b.Step), 10), p.text[:0]
	for i := range b.Len() {
		text = append(append(text, step...), '\t')
		text = escapeFrom(b.AppendKey(text, i), len(text))
		if p.labelled {
			text = escapeFrom(append(append(text, '\t'), b.Label(i)...), len(text)+1)
		}
		if p.parts != nil {
			text = append(append(text, '\t'), p.parts[b.Part(i)]...)
		}
		if i >= b.Len()-b.Padding {
			text = append(text, "\tpadding"...)
		}
		text = append(text, '\n')
	}
	p.text = text
	_, err := p.a.out.Write(text)
	return err
}

// escapeFrom keeps the field that starts at an offset from breaking its line or column.
func escapeFrom(text []byte, offset int) []byte {
	if !slices.ContainsFunc(text[offset:], func(c byte) bool { return c < ' ' }) {
		return text
	}
	return append(text[:offset], escape(string(text[offset:]), "")...)
}

func (p *batchPrinter) printJSON(b *store.Batch) error {
	column := func(values []string, value func(i int) string) []string {
		values = slices.Grow(values[:0], b.Len()+1) // never nil
		for i := range b.Len() {
			values = append(values, value(i))
		}
		return values
	}
	line := &p.line
	line.Step, line.Epoch, line.Padding, line.Keys = b.Step, b.Epoch, b.Padding, column(line.Keys, b.Key)
	if p.labelled {
		line.Labels = column(line.Labels, b.Label)
	}
	if p.parts != nil {
		line.Datasets = column(line.Datasets, func(i int) string { return p.parts[b.Part(i)] })
	}
	return p.a.printJSON(line)
}
